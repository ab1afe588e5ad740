#include "common/base/text.h"
#include "common/protocol/progress.h"
#include "helpers/files/tree.h"

/* Records where the data lies, if the file has holes. */
static void holes_map(Entry *entry, int file) {
    off_t size = archive_entry_size(entry);
    off_t hole = lseek(file, 0, SEEK_HOLE);
    if (hole < 0 || hole >= size)
        return;
    hole = 0;
    for (off_t data; (data = lseek(file, hole, SEEK_DATA)) >= 0 && data < size;) {
        hole = lseek(file, data, SEEK_HOLE);
        hole = hole <= data ? size : MIN(hole, size);
        archive_entry_sparse_add_entry(entry, data, hole - data);
    }
    /* Without this, a file that is one hole would have no map. */
    if (hole < size)
        archive_entry_sparse_add_entry(entry, size, 0);
}

/* libarchive wants to be handed a hole's bytes too, though it doesn't look at them. */
static bool range_write(Walk *walk, Stream *stream, off_t *at, off_t end, bool hole, GError **error) {
    while (*at < end) {
        ssize_t size = MIN((off_t)CHUNK_SIZE, end - *at);
        if (!hole && (size = pread(walk->file, stream->buffer, (size_t)size, *at)) < 0)
            return path_fail("read", walk->path->str, error);
        if (size == 0) {
            g_autofree char *shown = text_quote(walk->path->str);
            return error_set(error, ERROR_CONFLICT, "%s shrank while it was being read", shown);
        }
        if (archive_write_data(stream->archive, stream->buffer, (size_t)size) != size)
            return stream_fail(stream, error);
        *at += size;
        progress_add((guint64)size);
    }
    return true;
}

static bool entry_write(Walk *walk, Stream *stream, GError **error) {
    if (walk->file >= 0)
        holes_map(walk->entry, walk->file);
    if (!stream_write_header(stream, walk->entry, error))
        return false;
    off_t at = 0;
    if (archive_entry_sparse_reset(walk->entry) == 0)
        return range_write(walk, stream, &at, archive_entry_size(walk->entry), false, error);
    for (la_int64_t start, length; archive_entry_sparse_next(walk->entry, &start, &length) == ARCHIVE_OK;)
        if (!range_write(walk, stream, &at, start, true, error) ||
            !range_write(walk, stream, &at, start + length, false, error))
            return false;
    return true;
}

bool tree_pack(Walk *walk, Stream *stream, GError **error) {
    while (walk_next(walk, error)) {
        if (!walk->entry)
            return stream_finish_writing(stream, error);
        if (!entry_write(walk, stream, error))
            return false;
    }
    return false;
}
