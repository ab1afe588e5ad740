#include "helpers/files/stream.h"

#include "common/base/text.h"
#include "common/protocol/progress.h"

#include <sys/stat.h>

/* libarchive 3.6 cuts the path of a sparse file to what fits in an old tar header, so an attribute repeats it. */
#define SHORT_PATH_LIMIT 99
#define PATH_XATTR "sandboxd.path"

/* A skippable zstd frame. It guards against damage, not forgery, so the fastest digest will do. */
typedef struct {
    guint8 header[8];
    guint8 digest[16];
} Seal;

static Seal seal_make(Stream *stream) {
    Seal seal = {.header = {0x50, 0x2a, 0x4d, 0x18, sizeof seal.digest}};
    gsize size = sizeof seal.digest;
    g_checksum_get_digest(stream->digest, seal.digest, &size);
    return seal;
}

static la_ssize_t on_write(struct archive *archive, void *data, const void *bytes, size_t size) {
    Stream *stream = data;
    if (stream->abandoned || !fd_write_all(stream->fd, bytes, size)) {
        if (!stream->abandoned)
            archive_set_error(archive, errno, "cannot write the archive: %s", strerror(errno));
        stream->abandoned = true;
        return -1;
    }
    if (stream->digest)
        g_checksum_update(stream->digest, bytes, (gssize)size);
    return (la_ssize_t)size;
}

static la_ssize_t on_read(struct archive *archive, void *data, const void **bytes) {
    Stream *stream = data;
    if (stream->left == 0)
        return 0;
    ssize_t size = read(stream->fd, stream->buffer, MIN(CHUNK_SIZE, stream->left));
    /* libarchive would take an end between two entries for the archive's. It never reads past the real one. */
    if (size <= 0) {
        archive_set_error(archive, EIO, "%s", size < 0 ? strerror(errno) : "it ends too soon");
        return -1;
    }
    if (stream->digest)
        g_checksum_update(stream->digest, stream->buffer, size);
    if (stream->counts)
        progress_add((guint64)size);
    stream->left -= (guint64)size;
    *bytes = stream->buffer;
    return size;
}

static Stream *stream_new(struct archive *archive, int fd, bool sealed) {
    Stream *stream = g_new0(Stream, 1);
    stream->archive = archive;
    stream->fd = fd;
    stream->digest = sealed ? g_checksum_new(G_CHECKSUM_MD5) : NULL;
    stream->left = G_MAXUINT64;
    return stream;
}

void stream_free(Stream *stream) {
    stream->abandoned = true;
    archive_free(stream->archive);
    g_clear_pointer(&stream->digest, g_checksum_free);
    g_free(stream);
}

bool stream_fail(Stream *stream, GError **error) {
    const char *why = archive_error_string(stream->archive);
    return error_set(error, ERROR_FAILED, "%s", why ? why : "unknown format");
}

static bool stream_fail_reading(Stream *stream, GError **error) {
    stream_fail(stream, error);
    return error_prefix(error, "the %s is damaged or cut short: ", stream->digest ? "archive" : "stream");
}

Stream *stream_new_writer(int fd, bool sealed, GError **error) {
    g_autoptr(Stream) stream = stream_new(archive_write_new(), fd, sealed);
    struct archive *archive = stream->archive;
    /* Of the two ways to store an attribute, only this one brings back every name. */
    if (archive_write_set_format_pax(archive) != ARCHIVE_OK ||
        archive_write_set_format_option(archive, "pax", "xattrheader", "LIBARCHIVE") != ARCHIVE_OK ||
        (sealed && archive_write_add_filter_zstd(archive) != ARCHIVE_OK) ||
        archive_write_set_bytes_per_block(archive, CHUNK_SIZE) != ARCHIVE_OK ||
        archive_write_set_bytes_in_last_block(archive, 1) != ARCHIVE_OK ||
        archive_write_open(archive, stream, NULL, on_write, NULL) != ARCHIVE_OK) {
        stream_fail(stream, error);
        return NULL;
    }
    return g_steal_pointer(&stream);
}

Stream *stream_new_reader(int fd, bool sealed, GError **error) {
    g_autoptr(Stream) stream = stream_new(archive_read_new(), fd, sealed);
    struct archive *archive = stream->archive;
    struct stat st;
    if (sealed)
        stream->left = fstat(fd, &st) == 0 && st.st_size > (off_t)sizeof(Seal) ? (guint64)st.st_size - sizeof(Seal) : 0;
    if (archive_read_support_format_tar(archive) != ARCHIVE_OK ||
        (sealed && archive_read_support_filter_zstd(archive) != ARCHIVE_OK) ||
        archive_read_open(archive, stream, NULL, on_read, NULL) != ARCHIVE_OK) {
        stream_fail_reading(stream, error);
        return NULL;
    }
    return g_steal_pointer(&stream);
}

bool stream_write_header(Stream *stream, Entry *entry, GError **error) {
    const char *path = archive_entry_pathname(entry);
    if (archive_entry_sparse_count(entry) > 0 && strlen(path) > SHORT_PATH_LIMIT)
        archive_entry_xattr_add_entry(entry, PATH_XATTR, path, strlen(path));
    /* The warning is for a name that isn't ASCII, which is then stored as bytes: just what we want. */
    if (archive_write_header(stream->archive, entry) >= ARCHIVE_WARN)
        return true;
    return stream_fail(stream, error);
}

bool stream_finish_writing(Stream *stream, GError **error) {
    if (archive_write_close(stream->archive) != ARCHIVE_OK || stream->abandoned)
        return stream_fail(stream, error);
    if (!stream->digest)
        return true;
    Seal seal = seal_make(stream);
    if (!fd_write_all(stream->fd, &seal, sizeof seal))
        return error_errno(error, "cannot write the archive");
    return true;
}

static bool seal_check(Stream *stream, GError **error) {
    for (const void *rest; stream->left > 0;)
        if (on_read(stream->archive, stream, &rest) < 0)
            return stream_fail_reading(stream, error);
    Seal expected = seal_make(stream);
    Seal found;
    if (read(stream->fd, &found, sizeof found) != sizeof found || memcmp(&found, &expected, sizeof found) != 0)
        return error_set(error, ERROR_FAILED, "the archive is damaged or cut short: its checksum is wrong");
    return true;
}

const void *entry_xattr(Entry *entry, const char *name, size_t *size) {
    const char *found = NULL;
    const void *value = NULL;
    archive_entry_xattr_reset(entry);
    while (archive_entry_xattr_next(entry, &found, &value, size) == ARCHIVE_OK)
        if (str_equal(found, name))
            return value ? value : "";
    return NULL;
}

static void path_recover(Entry *entry) {
    size_t size = 0;
    const char *value = entry_xattr(entry, PATH_XATTR, &size);
    g_autofree char *path = g_strndup(value, size);
    if (path)
        archive_entry_copy_pathname(entry, path);
}

bool stream_next(Stream *stream, Entry **entry, GError **error) {
    int result = archive_read_next_header(stream->archive, entry);
    if (result == ARCHIVE_OK)
        path_recover(*entry);
    if (result != ARCHIVE_EOF) {
        if (result == ARCHIVE_OK)
            return true;
        return stream_fail_reading(stream, error);
    }
    *entry = NULL;
    if (!stream->digest)
        return true;
    return seal_check(stream, error);
}

bool stream_read_block(Stream *stream, Block *block, GError **error) {
    int result = ARCHIVE_OK;
    for (block->size = 0; result == ARCHIVE_OK && block->size == 0;)
        result = archive_read_data_block(stream->archive, &block->data, &block->size, &block->offset);
    if (result == ARCHIVE_EOF)
        block->data = NULL;
    if (result == ARCHIVE_OK || result == ARCHIVE_EOF)
        return true;
    return stream_fail_reading(stream, error);
}

char *entry_path(Entry *entry) {
    const char *path = archive_entry_pathname(entry);
    return path ? g_strndup(path, strlen(path) - g_str_has_suffix(path, "/")) : g_strdup("");
}

bool keeps_overlay_marks;

bool xattr_is_kept(const char *name) {
    return (keeps_overlay_marks && g_strv_contains(STRV("trusted.overlay.opaque", "trusted.overlay.redirect"), name)) ||
           g_str_has_prefix(name, "user.") || str_equal(name, "system.posix_acl_access") ||
           str_equal(name, "system.posix_acl_default");
}

char *fd_path(int fd) {
    return g_strdup_printf("/proc/self/fd/%d", fd);
}
