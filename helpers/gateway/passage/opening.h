/* The opening is the first bytes that a client sends, such as a TLS hello or the head of an HTTP request. sniff.h finds
 * the host that they name, and this decides whether the passage may ask for that host. */
#pragma once

#include "helpers/gateway/passage/passage.h"
#include "helpers/gateway/passage/sniff.h"

/* What a client's first bytes are. Any host that it may ask for counts as its own, and so does none, where it may name
 * none. *other is as for sniff_check(). */
Sniff opening_check(const Passage *passage, const guint8 *opening, size_t size, char **other);
/* The same, and it reports a mismatch. */
Sniff opening_admit(const Passage *passage, const guint8 *opening, size_t size);
