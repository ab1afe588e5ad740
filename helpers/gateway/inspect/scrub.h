/* Replaces keys in a stream, also one that is split between two pieces. */
#pragma once

#include "helpers/gateway/inspect/buffer.h"

typedef struct Scrubber Scrubber;

Scrubber *scrubber_new(void);
void scrubber_free(Scrubber *scrubber);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scrubber, scrubber_free)
/* Looks for exactly this text. */
void scrubber_add(Scrubber *scrubber, const char *text, const char *replacement);
/* Also for the key as JSON, a URL and base64 spell it. */
void scrubber_add_key(Scrubber *scrubber, const char *key, const char *placeholder);
/* For framed and binary data. Replacements are cut or padded to the same length, and up to four bytes that may begin a
 * key are passed on at once, since the reader may be waiting for them. */
void scrubber_keep_length(Scrubber *scrubber);

void scrubber_feed(Scrubber *scrubber, const guint8 *data, size_t size, Buffer *out);
/* Passes on what was held back. The next byte begins a new stream. */
void scrubber_finish(Scrubber *scrubber, Buffer *out);
/* Replaces *text, between two streams. */
void scrubber_apply(Scrubber *scrubber, char **text);
