/* Bytes that are added at one end and taken at the other. */
#pragma once

#include "common/base/util.h"

/* It starts out zeroed, and holds no memory while it is empty. */
typedef struct {
    GByteArray *bytes;
    size_t taken;
} Buffer;

void buffer_clear(Buffer *buffer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Buffer, buffer_clear)
size_t buffer_size(const Buffer *buffer);
const guint8 *buffer_data(const Buffer *buffer);
void buffer_add(Buffer *buffer, const void *data, size_t size);
/* Adds all of from, and empties that. */
void buffer_move(Buffer *buffer, Buffer *from);
void buffer_printf(Buffer *buffer, const char *format, ...) G_GNUC_PRINTF(2, 3);
void buffer_drop(Buffer *buffer, size_t size);
/* Of all buffers together. */
size_t buffers_size(void);
