#include "helpers/gateway/inspect/response.h"

#define STEP_SIZE ((size_t)32 * 1024)
#define PLAIN_STEP_SIZE ((size_t)128 * 1024)
#define GZIP_WINDOW (15 + 16)
#define PARTIAL_CONTENT 206

void filter_clear(Filter *filter) {
    g_clear_pointer(&filter->scrubber, scrubber_free);
    if (filter->inflater)
        inflateEnd(filter->inflater);
    g_clear_pointer(&filter->inflater, g_free);
}

void filter_request(Head *request) {
    const char *accepted = head_get(request, "accept-encoding");
    /* A part of a compressed body can't be unpacked, and a HEAD must describe the body that a GET will get. */
    bool packs = accepted && strcasestr(accepted, "gzip") && !head_get(request, "range") &&
                 !str_equal(head_get(request, ":method"), "HEAD");
    head_set(request, "accept-encoding", packs ? "gzip" : "identity");
    head_set(request, "sec-websocket-extensions", NULL);
    if (head_get(request, "grpc-accept-encoding"))
        head_set(request, "grpc-accept-encoding", "identity");
}

void filter_fields(Filter *filter, Head *fields) {
    if (!filter->scrubber)
        return;
    /* A session that the key has opened is as good as the key. */
    head_set(fields, "set-cookie", NULL);
    for (Field *field = fields->fields; field < fields->fields + fields->count; field++) {
        if (field_is(field, ":status") || field_is(field, "content-length"))
            continue;
        scrubber_apply(filter->scrubber, &field->value);
        scrubber_apply(filter->scrubber, &field->name);
    }
}

/* Elsewhere, lengths matter: to frames, to ranges and to a download's progress. */
static bool body_is_text(const Head *response) {
    const char *type = head_get(response, "content-type");
    unsigned status = head_status(response);
    if (status == PARTIAL_CONTENT || status < 200 || (type && strcasestr(type, "grpc")) ||
        (type && strcasestr(type, "connect+")))
        return false;
    return !type || strcasestr(type, "text/") || strcasestr(type, "json") || strcasestr(type, "xml") ||
           strcasestr(type, "urlencoded");
}

bool filter_head(Filter *filter, Head *response, bool has_body) {
    filter_fields(filter, response);
    const char *coding = head_get(response, "content-encoding");
    const char *packing = head_get(response, "grpc-encoding");
    bool packed = coding && *coding && !value_is(coding, "identity");
    if (!filter->scrubber || !has_body || str_equal(head_get(response, "content-length"), "0"))
        return true;
    if (head_count(response, "content-encoding") > 1 || head_get(response, "sec-websocket-extensions") ||
        (packing && !value_is(packing, "identity")) ||
        (packed && !value_is(coding, "gzip") && !value_is(coding, "x-gzip")))
        return false;
    if (packed || body_is_text(response))
        head_set(response, "content-length", NULL);
    if (!body_is_text(response))
        scrubber_keep_length(filter->scrubber);
    if (!packed)
        return true;
    head_set(response, "content-encoding", NULL);
    filter->inflater = g_new0(z_stream, 1);
    filter->inflated = true;
    return inflateInit2(filter->inflater, GZIP_WINDOW) == Z_OK;
}

static FilterStep inflater_step(Filter *filter, Buffer *in, Buffer *out) {
    z_stream *stream = filter->inflater;
    guint8 plain[STEP_SIZE];
    /* gzip allows one stream after another. */
    if (filter->inflated && (buffer_size(in) == 0 || inflateReset(stream) != Z_OK))
        return buffer_size(in) == 0 ? FILTER_DRY : FILTER_FAILED;
    stream->next_in = (guint8 *)buffer_data(in);
    stream->avail_in = (uInt)buffer_size(in);
    stream->next_out = plain;
    stream->avail_out = sizeof plain;
    int result = inflate(stream, Z_SYNC_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
        return FILTER_FAILED;
    filter->inflated = result == Z_STREAM_END;
    buffer_drop(in, buffer_size(in) - stream->avail_in);
    scrubber_feed(filter->scrubber, plain, sizeof plain - stream->avail_out, out);
    return buffer_size(in) > 0 || stream->avail_out == 0 ? FILTER_MORE : FILTER_DRY;
}

FilterStep filter_step(Filter *filter, Buffer *in, Buffer *out) {
    if (filter->inflater)
        return inflater_step(filter, in, out);
    size_t size = MIN(buffer_size(in), PLAIN_STEP_SIZE);
    if (!filter->scrubber && size == buffer_size(in)) {
        buffer_move(out, in);
        return FILTER_DRY;
    }
    if (filter->scrubber)
        scrubber_feed(filter->scrubber, buffer_data(in), size, out);
    else
        buffer_add(out, buffer_data(in), size);
    buffer_drop(in, size);
    return buffer_size(in) > 0 ? FILTER_MORE : FILTER_DRY;
}

bool filter_finish(Filter *filter, Buffer *out) {
    if (filter->inflater && !filter->inflated)
        return false;
    if (filter->scrubber)
        scrubber_finish(filter->scrubber, out);
    return true;
}
