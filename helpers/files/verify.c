#include "common/base/text.h"
#include "common/protocol/progress.h"
#include "helpers/files/tree.h"

static bool xattrs_within(Entry *part, Entry *whole) {
    const char *name = NULL;
    const void *value = NULL;
    size_t size = 0;
    archive_entry_xattr_reset(part);
    while (archive_entry_xattr_next(part, &name, &value, &size) == ARCHIVE_OK) {
        size_t other_size = 0;
        const void *other = entry_xattr(whole, name, &other_size);
        if (xattr_is_kept(name) && (!other || size != other_size || (size > 0 && memcmp(value, other, size) != 0)))
            return false;
    }
    return true;
}

static bool entries_equal(Entry *a, Entry *b) {
    g_autofree char *path_a = entry_path(a);
    g_autofree char *path_b = entry_path(b);
    if (!str_equal(path_a, path_b) || !str_equal(archive_entry_hardlink(a), archive_entry_hardlink(b)))
        return false;
    return archive_entry_hardlink(a) ||
           (archive_entry_mode(a) == archive_entry_mode(b) && archive_entry_size(a) == archive_entry_size(b) &&
            archive_entry_uid(a) == archive_entry_uid(b) && archive_entry_gid(a) == archive_entry_gid(b) &&
            archive_entry_mtime(a) == archive_entry_mtime(b) &&
            archive_entry_mtime_nsec(a) == archive_entry_mtime_nsec(b) &&
            str_equal(archive_entry_symlink(a), archive_entry_symlink(b)) && xattrs_within(a, b) &&
            xattrs_within(b, a));
}

static bool range_equals(int file, off_t at, const guint8 *data, size_t size) {
    static guint8 found[CHUNK_SIZE];
    for (size_t done = 0, step; done < size; done += step) {
        step = MIN(CHUNK_SIZE, size - done);
        if (pread(file, found, step, at + (off_t)done) != (ssize_t)step || memcmp(found, data + done, step) != 0)
            return false;
    }
    return true;
}

/* Preallocated space counts as a hole only until it has been read, so data here is fine as long as it is zeros. */
static bool range_is_zero(int file, off_t at, off_t end) {
    static guint8 zeros[CHUNK_SIZE];
    for (; at < end; at += (off_t)CHUNK_SIZE) {
        if ((at = lseek(file, at, SEEK_DATA)) < 0)
            return errno == ENXIO;
        if (at < end && !range_equals(file, at, zeros, MIN(CHUNK_SIZE, (size_t)(end - at))))
            return false;
    }
    return true;
}

static bool contents_compare(Walk *walk, Stream *stream, bool *equal, GError **error) {
    Block block;
    for (off_t at = 0; *equal;) {
        if (!stream_read_block(stream, &block, error))
            return false;
        off_t end = block.data ? block.offset + (off_t)block.size : archive_entry_size(walk->entry);
        progress_add((guint64)(end - at));
        *equal = range_is_zero(walk->file, at, block.data ? block.offset : end);
        if (!block.data)
            break;
        *equal = *equal && range_equals(walk->file, block.offset, block.data, block.size);
        at = end;
    }
    return true;
}

bool tree_verify(Walk *walk, Stream *stream, GError **error) {
    for (Entry *stored; walk_next(walk, error) && stream_next(stream, &stored, error);) {
        if (!walk->entry && !stored)
            return true;
        bool equal = walk->entry && stored && entries_equal(walk->entry, stored);
        if (equal && walk->file >= 0 && !contents_compare(walk, stream, &equal, error))
            return false;
        if (!equal) {
            g_autofree char *path = entry_path(walk->entry ? walk->entry : stored);
            g_autofree char *shown = text_quote(path);
            return error_set(error, ERROR_CONFLICT, "the archive differs from the folder at %s, which may have changed",
                             shown);
        }
    }
    return false;
}
