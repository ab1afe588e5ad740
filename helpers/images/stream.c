#include "helpers/images/stream.h"

#include "common/protocol/image.h"
#include "common/protocol/progress.h"

#include <openssl/evp.h>
#include <zlib.h>

#define CHUNK (256 << 10)
#define GZIP_ONLY (MAX_WBITS + 16)
/* Headers and padding come on top of the files. */
#define PLAIN_LIMIT (2 * IMAGE_SIZE_LIMIT)

struct Stream {
    const Blob *blob;
    guint64 offset;
    EVP_MD_CTX *stored_hash;
    EVP_MD_CTX *plain_hash;
    /* libarchive ignores gzip's checksum, which is all that guards a root tar. It does the other compressions. */
    Archive *filters;
    z_stream gzip;
    bool in_member;
    bool ended;
    GError *error;
    unsigned char stored[CHUNK];
    unsigned char plain[CHUNK];
};

static EVP_MD_CTX *hash_new(void) {
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    if (!hash || !EVP_DigestInit(hash, EVP_sha256()))
        g_error("OpenSSL has no SHA-256");
    return hash;
}

static char *hash_finish(EVP_MD_CTX *hash) {
    unsigned char bytes[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    GString *digest = g_string_new(DIGEST_PREFIX);
    EVP_DigestFinal(hash, bytes, &size);
    for (unsigned i = 0; i < size; i++)
        g_string_append_printf(digest, "%02x", bytes[i]);
    return g_string_free(digest, false);
}

Stream *stream_new(const Blob *blob) {
    Stream *stream = g_new0(Stream, 1);
    stream->blob = blob;
    stream->stored_hash = hash_new();
    stream->plain_hash = hash_new();
    return stream;
}

void stream_free(Stream *stream) {
    archive_read_free(stream->filters);
    inflateEnd(&stream->gzip);
    EVP_MD_CTX_free(stream->stored_hash);
    EVP_MD_CTX_free(stream->plain_hash);
    g_clear_error(&stream->error);
    g_free(stream);
}

/* The first cause is the one to tell. */
static la_ssize_t stream_fail(Stream *stream, const char *cause) {
    if (!stream->error)
        error_format(&stream->error, ERROR_INVALID, "it is damaged or cut short (%s): fetch or make it again",
                     cause ? cause : "unreadable data");
    return -1;
}

static la_ssize_t stored_read(Archive *unused, void *data, const void **bytes) {
    Stream *stream = data;
    size_t wanted = MIN(CHUNK, stream->blob->size - stream->offset);
    ssize_t size = pread(stream->blob->fd, stream->stored, wanted, (off_t)stream->offset);
    if (size < 0)
        return stream_fail(stream, strerror(errno));
    EVP_DigestUpdate(stream->stored_hash, stream->stored, (size_t)size);
    progress_add((guint64)size);
    stream->offset += (guint64)size;
    *bytes = stream->stored;
    return size;
}

static la_ssize_t gzip_read(Stream *stream) {
    z_stream *gzip = &stream->gzip;
    gzip->next_out = stream->plain;
    for (gzip->avail_out = CHUNK; gzip->avail_out == CHUNK;) {
        la_ssize_t size = gzip->avail_in ? gzip->avail_in : stored_read(NULL, stream, (const void **)&gzip->next_in);
        /* Zeros may pad the file after its last member. */
        if (size < 0 || (!stream->in_member && (size == 0 || gzip->next_in[0] == 0)))
            return MIN(size, 0);
        gzip->avail_in = (unsigned)size;
        int r = inflate(gzip, Z_NO_FLUSH);
        stream->in_member = r != Z_STREAM_END;
        if (r == Z_STREAM_END ? inflateReset(gzip) != Z_OK : r != Z_OK)
            return stream_fail(stream, gzip->msg ? gzip->msg : "the gzip data ends early");
    }
    return CHUNK - gzip->avail_out;
}

static la_ssize_t plain_read(Archive *unused, void *data, const void **bytes) {
    static guint64 total;
    Stream *stream = data;
    la_ssize_t size = stream->ended     ? 0
                      : stream->filters ? archive_read_data(stream->filters, stream->plain, CHUNK)
                                        : gzip_read(stream);
    if (size < 0)
        return stream_fail(stream, stream->filters ? archive_error_string(stream->filters) : NULL);
    if ((total += (guint64)size) > PLAIN_LIMIT && !stream->error)
        error_format(&stream->error, ERROR_LIMIT, "it decompresses to more than %u GiB, which is the limit",
                     (unsigned)(PLAIN_LIMIT >> 30));
    EVP_DigestUpdate(stream->plain_hash, stream->plain, (size_t)size);
    stream->ended = size == 0;
    *bytes = stream->plain;
    return stream->error ? -1 : size;
}

static bool decompression_begin(Stream *stream) {
    unsigned char magic[2] = {0};
    if (pread(stream->blob->fd, magic, sizeof magic, 0) > 0 && magic[0] == 0x1f && magic[1] == 0x8b)
        return inflateInit2(&stream->gzip, GZIP_ONLY) == Z_OK;
    Archive *filters = stream->filters = archive_read_new();
    archive_read_support_filter_bzip2(filters);
    archive_read_support_filter_lz4(filters);
    archive_read_support_filter_xz(filters);
    archive_read_support_filter_zstd(filters);
    archive_read_support_format_empty(filters);
    archive_read_support_format_raw(filters);
    struct archive_entry *entry = NULL;
    int r = archive_read_open(filters, stream, NULL, stored_read, NULL);
    r = r == ARCHIVE_OK ? archive_read_next_header(filters, &entry) : r;
    stream->ended = r == ARCHIVE_EOF;
    return r == ARCHIVE_OK || r == ARCHIVE_EOF;
}

bool stream_blame(Stream *stream, Archive *tar, GError **error) {
    stream_fail(stream, tar ? archive_error_string(tar) : NULL);
    return error_move(error, &stream->error);
}

Archive *stream_open_tar(Stream *stream, GError **error) {
    g_autoptr(Archive) tar = archive_read_new();
    archive_read_support_format_empty(tar);
    archive_read_support_format_tar(tar);
    if (!decompression_begin(stream))
        stream_blame(stream, stream->filters, error);
    else if (archive_read_open(tar, stream, NULL, plain_read, NULL) == ARCHIVE_OK)
        return g_steal_pointer(&tar);
    else if (stream->error)
        stream_blame(stream, tar, error);
    else
        error_format(error, ERROR_INVALID, "it is not a tar, either plain or in gzip, bzip2, xz, zstd or lz4");
    return NULL;
}

char *stream_plain_digest(Stream *stream, GError **error) {
    const void *bytes = NULL;
    while (!stream->ended && !stream->error)
        plain_read(NULL, stream, &bytes);
    if (!stream->error)
        return hash_finish(stream->plain_hash);
    stream_blame(stream, NULL, error);
    return NULL;
}

char *stream_stored_digest(Stream *stream) {
    const void *bytes = NULL;
    while (stored_read(NULL, stream, &bytes) > 0)
        continue;
    return hash_finish(stream->stored_hash);
}
