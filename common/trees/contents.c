#include "common/trees/contents.h"

Contents *contents_new(int file, const struct stat *opened, off_t start, off_t size) {
    Contents *contents = g_rc_box_new0(Contents);
    *contents = (Contents){file, start, size, *opened};
    return contents;
}

Contents *contents_ref(Contents *contents) {
    return g_rc_box_acquire(contents);
}

static void contents_clear(void *data) {
    Contents *contents = data;
    fd_close(&contents->file);
    g_free(contents->digest);
    g_clear_pointer(&contents->whole, g_bytes_unref);
}

void contents_unref(Contents *contents) {
    g_rc_box_release_full(contents, contents_clear);
}

/* The time of change can't tell: it also moves when a layer's file gets another name. */
bool contents_are_current(const Contents *contents) {
    const struct stat *opened = &contents->opened;
    struct stat st;
    if (fstat(contents->file, &st) < 0)
        return false;
    errno = ESTALE;
    return st.st_size == opened->st_size && st.st_mtim.tv_sec == opened->st_mtim.tv_sec &&
           st.st_mtim.tv_nsec == opened->st_mtim.tv_nsec;
}

bool contents_read(const Contents *contents, off_t at, void *buffer, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t n = pread(contents->file, (char *)buffer + done, size - done, contents->start + at + (off_t)done);
        if (n == 0)
            errno = ESTALE;
        if (n <= 0)
            return false;
        done += (size_t)n;
    }
    return contents_are_current(contents);
}

/* A file system that can't tell has no holes. */
static off_t data_find(const Contents *contents, off_t at) {
    off_t found = lseek(contents->file, contents->start + at, SEEK_DATA);
    if (found < 0)
        return errno == ENXIO ? contents->size : MIN(at, contents->size);
    return MIN(found - contents->start, contents->size);
}

static off_t hole_find(const Contents *contents, off_t at) {
    off_t found = lseek(contents->file, contents->start + at, SEEK_HOLE) - contents->start;
    return found > at ? MIN(found, contents->size) : contents->size;
}

off_t contents_skip_holes(const Contents *contents, off_t at) {
    off_t found = data_find(contents, at);
    return found == contents->size ? found : found - found % CONTENTS_CHUNK;
}

static off_t both_skip_holes(const Contents *a, const Contents *b, off_t at) {
    off_t first = contents_skip_holes(a, at);
    if (first == at)
        return at;
    off_t second = contents_skip_holes(b, at);
    return MIN(first, second);
}

bool contents_equal(const Contents *a, const Contents *b) {
    static char chunks[2][CONTENTS_CHUNK];
    if (a == b || a->size != b->size)
        return a == b;
    for (off_t at = 0; at < a->size && (at = both_skip_holes(a, b, at)) < a->size; at += CONTENTS_CHUNK) {
        size_t size = (size_t)MIN(a->size - at, CONTENTS_CHUNK);
        if (!contents_read(a, at, chunks[0], size) || !contents_read(b, at, chunks[1], size) ||
            memcmp(chunks[0], chunks[1], size) != 0)
            return false;
    }
    return contents_are_current(a) && contents_are_current(b);
}

/* The kernel copies only within one file system, and the rest goes through a buffer. */
static bool range_copy(const Contents *contents, off_t at, off_t end, int file, off_t to) {
    static char chunk[CONTENTS_CHUNK];
    off_t from = contents->start + at;
    for (ssize_t n; at < end && (n = copy_file_range(contents->file, &from, file, &to, (size_t)(end - at), 0)) > 0;)
        at += n;
    if (lseek(file, to, SEEK_SET) < 0)
        return false;
    for (; at < end; at += CONTENTS_CHUNK) {
        size_t size = (size_t)MIN(end - at, CONTENTS_CHUNK);
        if (!contents_read(contents, at, chunk, size) || !fd_write_all(file, chunk, size))
            return false;
    }
    return true;
}

bool contents_copy(const Contents *contents, int file, off_t at) {
    for (off_t data = 0, end = 0; (data = data_find(contents, end)) < contents->size;) {
        end = hole_find(contents, data);
        if (!range_copy(contents, data, end, file, at + data))
            return false;
    }
    if (ftruncate(file, at + contents->size) < 0 || lseek(file, 0, SEEK_END) < 0)
        return false;
    return contents_are_current(contents);
}
