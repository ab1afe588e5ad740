/* Idle TLS connections to inspected hosts, kept for the next client. One serves only the host, port and address that it
 * was made for, and only in the same epoch. */
#pragma once

#include "helpers/gateway/inspect/http2-session.h"
#include "helpers/gateway/inspect/tls.h"

/* Takes over a channel that is between two requests. False if it can't be kept. */
bool kept_add(Channel *server);
/* Whether one leads to that address of the passage's host. */
bool kept_reaches(const Passage *passage, const Address *address);
/* What the passage's server would choose from these versions, if a kept connection shows that; otherwise 0. */
Version kept_version(const Passage *passage, unsigned offered);
/* NULL if there is none. The events of its session, if it has one, are the caller's to set. */
Channel *kept_take(Passage *passage, Version version);
/* Closes one that kept_take() would give. */
void kept_drop(const Passage *passage, Version version);
/* After the rules have changed. */
void kept_recheck(void);
