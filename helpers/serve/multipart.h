/* Reads the files of a multipart/form-data body as they arrive. libsoup's own reader needs the whole body in memory. */
#pragma once

#include "helpers/serve/exchange.h"

typedef struct {
    Exchange *exchange;
    char *delimiter;
    char *filename; /* of the part that multipart_next() found; may be NULL */
} Multipart;

typedef bool PartSink(void *context, const void *data, size_t size, GError **error);

bool multipart_open(Multipart *form, Exchange *exchange, const char *boundary, GError **error);
void multipart_clear(Multipart *form);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Multipart, multipart_clear)
/* Goes on to the next part that is named "file". After the last, found is false. */
bool multipart_next(Multipart *form, bool *found, GError **error);
/* Passes that part's contents to sink, which may be NULL. */
bool multipart_read(Multipart *form, PartSink *sink, void *context, GError **error);
