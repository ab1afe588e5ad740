#include "helpers/gateway/inspect/buffer.h"

static size_t total;

void buffer_clear(Buffer *buffer) {
    total -= buffer_size(buffer);
    g_clear_pointer(&buffer->bytes, g_byte_array_unref);
    buffer->taken = 0;
}

size_t buffer_size(const Buffer *buffer) {
    return buffer->bytes ? buffer->bytes->len - buffer->taken : 0;
}

const guint8 *buffer_data(const Buffer *buffer) {
    return buffer->bytes ? buffer->bytes->data + buffer->taken : (const guint8 *)"";
}

void buffer_add(Buffer *buffer, const void *data, size_t size) {
    if (size == 0)
        return;
    if (!buffer->bytes)
        buffer->bytes = g_byte_array_new();
    if (buffer->taken > buffer_size(buffer)) {
        g_byte_array_remove_range(buffer->bytes, 0, (guint)buffer->taken);
        buffer->taken = 0;
    }
    g_byte_array_append(buffer->bytes, data, (guint)size);
    total += size;
}

void buffer_move(Buffer *buffer, Buffer *from) {
    if (buffer->bytes) {
        buffer_add(buffer, buffer_data(from), buffer_size(from));
        buffer_clear(from);
        return;
    }
    *buffer = *from;
    *from = (Buffer){0};
}

void buffer_printf(Buffer *buffer, const char *format, ...) {
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    buffer_add(buffer, text, strlen(text));
}

void buffer_drop(Buffer *buffer, size_t size) {
    buffer->taken += size;
    total -= size;
    if (buffer_size(buffer) == 0)
        buffer_clear(buffer);
}

size_t buffers_size(void) {
    return total;
}
