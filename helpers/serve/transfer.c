#include "helpers/serve/transfer.h"

#include "common/base/bytes.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "helpers/serve/command.h"
#include "helpers/serve/key.h"
#include "helpers/serve/multipart.h"

#define FILES_LIMIT 100000
#define UPLOAD_LIMIT ((guint64)16 << 30)

bool transfer_download(Exchange *exchange, Box *box, GError **error) {
    if (!exchange_receive_all(exchange, error))
        return false;
    g_autofree char *path = path_resolve(exchange_parameter(exchange, "path"));
    g_auto(Command) command = COMMAND_NONE;
    if (!job_start(&command, box, exchange_parameter(exchange, "username"), STRV("cat", path), exchange->client, error))
        return false;
    char chunk[CHUNK_SIZE];
    ssize_t size = fd_receive(command.out, chunk, sizeof chunk, exchange->client);
    if (size <= 0 && !command_finish(&command, NULL, error))
        return false;
    /* A browser must not run a sandbox's file as a page of this origin. */
    exchange_set_header(exchange, "X-Content-Type-Options", "nosniff");
    if (size <= 0) {
        exchange_reply(exchange, 200, "application/octet-stream", "", 0);
        return true;
    }
    exchange_begin(exchange, 200, "application/octet-stream");
    while (size > 0 && exchange_write(exchange, chunk, (size_t)size))
        size = fd_receive(command.out, chunk, sizeof chunk, exchange->client);
    if (size != 0 || !command_finish(&command, NULL, NULL))
        exchange_abort(exchange);
    return true;
}

typedef struct {
    Exchange *exchange;
    Box *box;
    Command command;      /* that stores the files */
    guint64 size;         /* of all files so far */
    json_object *written; /* describes them */
} Upload;

static void upload_clear(Upload *upload) {
    command_clear(&upload->command);
    json_object_put(upload->written);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Upload, upload_clear)

static bool size_check(guint64 size, GError **error) {
    if (size > UPLOAD_LIMIT)
        return failure_set(error, 413, "an upload can be at most %u GiB", (unsigned)(UPLOAD_LIMIT >> 30));
    return true;
}

/* An empty one ends a file. */
static bool frame_send(Upload *upload, const void *data, size_t size, GError **error) {
    Command *command = &upload->command;
    guint32 length = GUINT32_TO_BE((guint32)size);
    if (fd_send(command->in, &length, sizeof length, command->client) &&
        fd_send(command->in, data, size, command->client))
        return true;
    if (command_finish(command, NULL, error))
        failure_format(error, 500, "the sandbox took only a part of the upload");
    return false;
}

static bool file_begin(Upload *upload, const char *given, GError **error) {
    if (!given || !*given)
        return failure_set(error, 400, "the upload names no path");
    if (json_object_array_length(upload->written) >= FILES_LIMIT)
        return failure_set(error, 413, "an upload can have at most %d files", FILES_LIMIT);
    g_autofree char *path = path_resolve(given);
    g_autofree char *name = g_path_get_basename(path);
    json_object_array_add(upload->written, object_new("name", string_new(name), "type", string_new("file"), "path",
                                                      string_new(path), NULL));
    return frame_send(upload, path, strlen(path), error);
}

static bool file_write(void *context, const void *data, size_t size, GError **error) {
    Upload *upload = context;
    upload->size += size;
    if (!size_check(upload->size, error))
        return false;
    return size == 0 || frame_send(upload, data, size, error);
}

static bool file_end(Upload *upload, GError **error) {
    return frame_send(upload, "", 0, error);
}

static bool plain_upload(Upload *upload, GError **error) {
    Exchange *exchange = upload->exchange;
    do {
        if (!exchange_receive(exchange, error))
            return false;
        /* More may be received while this is written. */
        g_autoptr(GByteArray) part = exchange->received;
        exchange->received = g_byte_array_new();
        if (!file_write(upload, part->data, part->len, error))
            return false;
    } while (!exchange->received_all || exchange->received->len > 0);
    return exchange_receive(exchange, error);
}

static bool gzip_upload(Upload *upload, GError **error) {
    Exchange *exchange = upload->exchange;
    g_autoptr(GZlibDecompressor) inflater = g_zlib_decompressor_new(G_ZLIB_COMPRESSOR_FORMAT_GZIP);
    for (;;) {
        char chunk[CHUNK_SIZE];
        gsize used = 0;
        gsize made = 0;
        g_autoptr(GError) failure = NULL;
        GByteArray *input = exchange->received;
        GConverterResult result =
            g_converter_convert(G_CONVERTER(inflater), input->len > 0 ? input->data : (const void *)"", input->len,
                                chunk, sizeof chunk, G_CONVERTER_NO_FLAGS, &used, &made, &failure);
        bool needs_more = g_error_matches(failure, G_IO_ERROR, G_IO_ERROR_PARTIAL_INPUT) && !exchange->received_all;
        if (failure && !needs_more)
            return failure_set(error, 400, "the upload is not whole gzip data: %s", failure->message);
        g_byte_array_remove_range(input, 0, (guint)used);
        if (!(needs_more ? exchange_receive(exchange, error) : file_write(upload, chunk, made, error)))
            return false;
        if (result != G_CONVERTER_FINISHED)
            continue;
        /* Another member may follow. */
        if (input->len == 0 && !exchange_receive(exchange, error))
            return false;
        if (input->len == 0)
            return true;
        g_converter_reset(G_CONVERTER(inflater));
    }
}

static bool form_upload(Upload *upload, const char *boundary, GError **error) {
    g_auto(Multipart) form = {0};
    if (!multipart_open(&form, upload->exchange, boundary, error))
        return false;
    const char *path = exchange_parameter(upload->exchange, "path");
    for (bool found = false; multipart_next(&form, &found, error);) {
        if (!found)
            return true;
        if (path && json_object_array_length(upload->written) > 0)
            return failure_set(error, 400, "the address names one path, but the form has several files");
        if (!file_begin(upload, path ? path : form.filename, error))
            return false;
        if (!multipart_read(&form, file_write, upload, error))
            return false;
        if (!file_end(upload, error))
            return false;
    }
    return false;
}

static bool body_upload(Upload *upload, GError **error) {
    Exchange *exchange = upload->exchange;
    g_autoptr(GHashTable) parameters = NULL;
    bool is_form =
        str_equal(soup_message_headers_get_content_type(exchange->headers, &parameters), "multipart/form-data");
    const char *encoding = exchange_header(exchange, "Content-Encoding");
    if (encoding && (is_form || !str_equal(encoding, "gzip")))
        return failure_set(error, 415, "only an octet stream can be compressed, and only with gzip");
    if (is_form)
        return form_upload(upload, g_hash_table_lookup(parameters, "boundary"), error);
    if (!file_begin(upload, exchange_parameter(exchange, "path"), error))
        return false;
    if (!(encoding ? gzip_upload : plain_upload)(upload, error))
        return false;
    return file_end(upload, error);
}

bool transfer_upload(Exchange *exchange, Box *box, GError **error) {
    g_auto(Upload) upload = {exchange, box, COMMAND_NONE, 0, json_object_new_array()};
    if (!size_check((guint64)soup_message_headers_get_content_length(exchange->headers), error))
        return false;
    const char *user = exchange_parameter(exchange, "username");
    if (!job_start(&upload.command, box, user, STRV("store", HOME_ALIAS), exchange->client, error))
        return false;
    if (!body_upload(&upload, error) || !command_finish(&upload.command, NULL, error))
        return false;
    return exchange_reply_json(exchange, 200, json_object_get(upload.written));
}

static char *signature_compute(Exchange *exchange, const char *sandbox) {
    const char *path = exchange_parameter(exchange, "path");
    const char *user = exchange_parameter(exchange, "username");
    g_autofree char *token = token_derive(TOKEN_ACCESS, sandbox);
    g_autofree char *text =
        g_strjoin(":", path ? path : "", str_equal(exchange->method, "GET") ? "read" : "write", user ? user : "", token,
                  exchange_parameter(exchange, "signature_expiration"), NULL);
    g_autofree char *encoded = sha256_base64(text, strlen(text));
    return g_strdup_printf("v1_%.*s", (int)strcspn(encoded, "="), encoded);
}

char *transfer_find_signer(Exchange *exchange, GError **error) {
    const char *expiry_text = exchange_parameter(exchange, "signature_expiration");
    guint64 expiry = G_MAXUINT64;
    if (expiry_text && !text_to_number(expiry_text, G_MAXUINT64, &expiry))
        expiry = 0;
    if (expiry < (guint64)(g_get_real_time() / SECONDS)) {
        failure_format(error, 401, "the signature has expired");
        return NULL;
    }
    g_autoptr(GPtrArray) sandboxes = boxes_list(LABEL_SANDBOX, false, error);
    for (unsigned i = 0; sandboxes && i < sandboxes->len; i++) {
        const char *id = dict_string(sandboxes->pdata[i], "name");
        g_autofree char *signature = signature_compute(exchange, id);
        if (token_equal(exchange_parameter(exchange, "signature"), signature))
            return g_strdup(id);
    }
    if (sandboxes)
        failure_format(error, 401, "the signature is not that of any sandbox");
    return NULL;
}
