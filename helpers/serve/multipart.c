#include "helpers/serve/multipart.h"

#define BOUNDARY_LIMIT 70
#define HEAD_LIMIT 16384

static bool more_receive(Multipart *form, GError **error) {
    if (form->exchange->received_all)
        return failure_set(error, 400, "the form is cut off");
    return exchange_receive(form->exchange, error);
}

/* -1 if it hasn't been received. */
static ssize_t text_find(const Multipart *form, const char *text) {
    const GByteArray *received = form->exchange->received;
    const guint8 *found = received->len > 0 ? memmem(received->data, received->len, text, strlen(text)) : NULL;
    return found ? found - received->data : -1;
}

bool multipart_read(Multipart *form, PartSink *sink, void *context, GError **error) {
    GByteArray *received = form->exchange->received;
    size_t length = strlen(form->delimiter);
    for (;;) {
        ssize_t end = text_find(form, form->delimiter);
        /* The last bytes may be the start of a delimiter. */
        size_t size = end >= 0 ? (size_t)end : received->len - MIN(received->len, length);
        /* A copy, since more may be received while the sink waits. */
        g_autofree void *part = g_memdup2(received->data, size);
        g_byte_array_remove_range(received, 0, (guint)(end >= 0 ? size + length : size));
        if (sink && !sink(context, part, size, error))
            return false;
        if (end >= 0)
            return true;
        if (size == 0 && !more_receive(form, error))
            return false;
    }
}

bool multipart_open(Multipart *form, Exchange *exchange, const char *boundary, GError **error) {
    if (!boundary || strlen(boundary) > BOUNDARY_LIMIT)
        return failure_set(error, 400, "the form has no valid boundary");
    *form = (Multipart){exchange, g_strconcat("\r\n--", boundary, NULL)};
    /* The first delimiter has no line before it. */
    g_byte_array_prepend(exchange->received, (const guint8 *)"\r\n", 2);
    return multipart_read(form, NULL, NULL, error);
}

void multipart_clear(Multipart *form) {
    g_free(form->delimiter);
    g_free(form->filename);
}

/* Returns whether the part is a file. libsoup's getter for this header would drop the folders from its name. */
static bool head_take(Multipart *form, size_t size) {
    g_autoptr(SoupMessageHeaders) headers = soup_message_headers_new(SOUP_MESSAGE_HEADERS_MULTIPART);
    soup_headers_parse((const char *)form->exchange->received->data, (int)size, headers);
    g_byte_array_remove_range(form->exchange->received, 0, (guint)size);
    const char *disposition = soup_message_headers_get_one(headers, "Content-Disposition");
    g_autoptr(GHashTable) parameters = soup_header_parse_semi_param_list(disposition ? disposition : "");
    string_set(&form->filename, g_hash_table_lookup(parameters, "filename"));
    return str_equal(g_hash_table_lookup(parameters, "name"), "file");
}

bool multipart_next(Multipart *form, bool *found, GError **error) {
    for (*found = false; !*found;) {
        const GByteArray *received = form->exchange->received;
        if (received->len >= 2 && memcmp(received->data, "--", 2) == 0)
            return true;
        ssize_t end = text_find(form, "\r\n\r\n");
        if ((end < 0 ? received->len : (size_t)end) > HEAD_LIMIT)
            return failure_set(error, 400, "a part of the form has headers of over %d bytes", HEAD_LIMIT);
        if (end < 0 && !more_receive(form, error))
            return false;
        if (end < 0)
            continue;
        *found = head_take(form, (size_t)end + 4);
        if (!*found && !multipart_read(form, NULL, NULL, error))
            return false;
    }
    return true;
}
