#include "helpers/gateway/inspect/http1-reader.h"

#define TOKEN G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "!#$%&'*+-.^_`|~"
#define SKIP_BODY 1

void reader_clear(Reader *reader) {
    Buffer *buffers[] = {&reader->input, &reader->body, &reader->name, &reader->value};
    for (size_t i = 0; i < G_N_ELEMENTS(buffers); i++)
        buffer_clear(buffers[i]);
    head_clear(&reader->trailers);
    *reader = (Reader){0};
}

static int on_name(llhttp_t *parser, const char *data, size_t size) {
    buffer_add(&((Reader *)parser->data)->name, data, size);
    return 0;
}

static int on_value(llhttp_t *parser, const char *data, size_t size) {
    buffer_add(&((Reader *)parser->data)->value, data, size);
    return 0;
}

/* Takes the value that has been gathered. Nothing in it may end a line when it is written again. */
static int field_store(Reader *reader, const char *name) {
    g_autofree char *value = g_strndup((const char *)buffer_data(&reader->value), buffer_size(&reader->value));
    bool clean = strcspn(value, "\r\n") == buffer_size(&reader->value);
    buffer_clear(&reader->value);
    g_strstrip(value);
    return clean && head_add(reader->head ? reader->head : &reader->trailers, name, strlen(name), value, strlen(value))
               ? 0
               : -1;
}

static int on_target_complete(llhttp_t *parser) {
    const Buffer *target = &((Reader *)parser->data)->value;
    for (size_t i = 0; i < buffer_size(target); i++)
        if (!g_ascii_isgraph(buffer_data(target)[i]))
            return -1;
    return field_store(parser->data, ":path");
}

static int on_phrase_complete(llhttp_t *parser) {
    return field_store(parser->data, ":phrase");
}

static int on_field_complete(llhttp_t *parser) {
    Reader *reader = parser->data;
    g_autofree char *name = g_strndup((const char *)buffer_data(&reader->name), buffer_size(&reader->name));
    bool valid = *name && strspn(name, TOKEN) == buffer_size(&reader->name);
    buffer_clear(&reader->name);
    return valid ? field_store(reader, name) : -1;
}

static int on_head_complete(llhttp_t *parser) {
    Reader *reader = parser->data;
    Head *head = g_steal_pointer(&reader->head);
    unsigned status = parser->status_code;
    g_autofree char *number = g_strdup_printf("%u", status);
    bool request = parser->type == HTTP_REQUEST;
    const char *coding = head_get(head, "transfer-encoding");
    reader->modern = parser->http_minor == 1;
    reader->bodiless = !request && (reader->bodiless || status < 200 || status == 204 || status == 304);
    parser->flags |= reader->bodiless ? F_SKIPBODY : 0;
    reader->keeps_alive = llhttp_should_keep_alive(parser);
    head_set(head, request ? ":method" : ":status", request ? llhttp_method_name(parser->method) : number);
    if (parser->http_major != 1 || (!request && status < 100) ||
        head_count(head, "transfer-encoding") + head_count(head, "content-length") > 1 ||
        (coding && !(reader->modern && value_is(coding, "chunked") && (parser->flags & F_CHUNKED))))
        return -1;
    return request ? HPE_PAUSED : reader->bodiless ? SKIP_BODY : 0;
}

static int on_body(llhttp_t *parser, const char *data, size_t size) {
    Reader *reader = parser->data;
    buffer_add(&reader->body, data, size);
    reader->overhead = 0;
    return 0;
}

static int on_complete(llhttp_t *parser) {
    ((Reader *)parser->data)->complete = true;
    return HPE_PAUSED;
}

static const llhttp_settings_t callbacks = {.on_url = on_value,
                                            .on_url_complete = on_target_complete,
                                            .on_status = on_value,
                                            .on_status_complete = on_phrase_complete,
                                            .on_header_field = on_name,
                                            .on_header_value = on_value,
                                            .on_header_value_complete = on_field_complete,
                                            .on_headers_complete = on_head_complete,
                                            .on_body = on_body,
                                            .on_message_complete = on_complete};

/* Older releases of llhttp accept bare line ends and folded lines, about which servers disagree. */
static bool line_ends_check(Reader *reader, const guint8 *data, size_t size) {
    for (size_t i = 0; i < size; reader->last = data[i++])
        if ((data[i] == '\n') != (reader->last == '\r') ||
            (reader->last == '\n' && (data[i] == ' ' || data[i] == '\t')))
            return false;
    return true;
}

/* It stops at the end of a request's head, and of a message. */
static bool input_parse(Reader *reader) {
    const char *data = (const char *)buffer_data(&reader->input);
    bool strict = reader->head && reader->parser.type == HTTP_REQUEST;
    reader->overhead += buffer_size(&reader->input);
    llhttp_errno_t result = llhttp_execute(&reader->parser, data, buffer_size(&reader->input));
    if (result != HPE_OK && result != HPE_PAUSED)
        return false;
    size_t used =
        result == HPE_OK ? buffer_size(&reader->input) : (size_t)(llhttp_get_error_pos(&reader->parser) - data);
    bool valid = !strict || line_ends_check(reader, (const guint8 *)data, used);
    reader->overhead -= MIN(reader->overhead, buffer_size(&reader->input) - used);
    llhttp_resume(&reader->parser);
    buffer_drop(&reader->input, used);
    return valid && reader->overhead <= 2 * HEAD_LIMIT;
}

ReadResult reader_fill(Reader *reader) {
    g_autofree guint8 *chunk = NULL;
    ssize_t n = channel_read(reader->channel, &chunk);
    buffer_add(&reader->input, chunk, (size_t)MAX(n, 0));
    return n > 0 ? READ_DONE : n == 0 ? READ_ENDED : READ_BROKEN;
}

static ReadResult head_read(Reader *reader, llhttp_type_t type, Head *head, bool bodiless) {
    llhttp_init(&reader->parser, type, &callbacks);
    buffer_clear(&reader->body);
    head_clear(&reader->trailers);
    reader->parser.data = reader;
    reader->head = head;
    reader->bodiless = bodiless;
    reader->complete = false;
    reader->overhead = reader->last = 0;
    ReadResult result = READ_DONE;
    while (result == READ_DONE && reader->head) {
        result = buffer_size(&reader->input) > 0 ? READ_DONE : reader_fill(reader);
        result = result != READ_DONE ? result : input_parse(reader) ? READ_DONE : READ_MALFORMED;
    }
    reader->head = NULL;
    return result == READ_ENDED && head->count > 0 ? READ_BROKEN : result;
}

ReadResult reader_request(Reader *reader, Head *request) {
    ReadResult result = head_read(reader, HTTP_REQUEST, request, false);
    return result == READ_DONE ? reader_body(reader, false) : result;
}

ReadResult reader_response(Reader *reader, Head *response, bool bodiless) {
    return head_read(reader, HTTP_RESPONSE, response, bodiless);
}

ReadResult reader_body(Reader *reader, bool wait) {
    for (size_t before = buffer_size(&reader->body); !reader->complete;) {
        if (!input_parse(reader))
            return READ_MALFORMED;
        if (!wait || reader->complete || buffer_size(&reader->body) > before)
            break;
        ReadResult result = reader_fill(reader);
        /* A response without a length ends with its connection. */
        if (result == READ_ENDED)
            llhttp_finish(&reader->parser);
        if (result != READ_DONE && !reader->complete)
            return READ_BROKEN;
    }
    return READ_DONE;
}
