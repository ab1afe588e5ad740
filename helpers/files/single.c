#include "helpers/files/single.h"

#include "common/base/text.h"
#include "common/protocol/file-jobs.h"
#include "helpers/files/draft.h"
#include "helpers/files/failure.h"

#include <sys/stat.h>

/* As many as the kernel follows. */
#define LINKS_LIMIT 40
#define COPY_SIZE 65536

static bool count_parse(const char *text, guint64 *count, GError **error) {
    if (!text_to_number(text, G_MAXINT64, count))
        return error_set(error, ERROR_INVALID, "%s is not a number", text);
    return true;
}

static bool regular_check(const char *path, const struct stat *st, GError **error) {
    if (S_ISDIR(st->st_mode))
        return path_refuse(EISDIR, path, "is a folder", error);
    if (!S_ISREG(st->st_mode))
        return error_set(error, ERROR_INVALID, "%s is not a regular file", path);
    return true;
}

/* For reading. It doesn't wait for a FIFO's writer. */
static int regular_open(const char *path, struct stat *st, GError **error) {
    auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || fstat(fd, st) < 0) {
        path_fail("read", path, error);
        return -1;
    }
    return regular_check(path, st, error) ? fd_steal(&fd) : -1;
}

gint64 stream_copy(int from, int to) {
    char chunk[COPY_SIZE];
    for (gint64 total = 0;;) {
        ssize_t size = read(from, chunk, sizeof chunk);
        if (size == 0)
            return total;
        if (size < 0 || !fd_write_all(to, chunk, (size_t)size))
            return -1;
        total += size;
    }
}

bool job_cat(const char *path, GError **error) {
    struct stat st;
    auto_fd int fd = regular_open(path, &st, error);
    if (fd < 0)
        return false;
    if (stream_copy(fd, STDOUT_FILENO) < 0)
        return path_fail("read", path, error);
    return true;
}

bool job_read(const char *path, const char *offset, GError **error) {
    struct stat st;
    guint64 start = 0;
    auto_fd int fd = regular_open(path, &st, error);
    if (fd < 0 || !count_parse(offset, &start, error))
        return false;
    g_autofree char *data = g_malloc(READ_LIMIT);
    size_t size = 0;
    for (ssize_t n = 1; n > 0 && size < READ_LIMIT; size += (size_t)n)
        if ((n = pread(fd, data + size, READ_LIMIT - size, (off_t)(start + size))) < 0)
            return path_fail("read", path, error);
    /* The files of /proc claim to be empty. */
    printf("%" G_GUINT64_FORMAT "\n", MAX((guint64)st.st_size, size > 0 ? start + size : 0));
    return fwrite(data, 1, size, stdout) == size;
}

static bool rename_over(const char *path, const GString *data, mode_t mode) {
    g_auto(Draft) draft = {0};
    if (!draft_open(&draft, path))
        return false;
    if (!fd_write_all(draft.fd, data->str, data->len))
        return false;
    if (fsync(draft.fd) < 0)
        return false;
    return draft_commit(&draft, mode);
}

static bool overwrite(const char *path, const GString *data) {
    auto_fd int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && fd_write_all(fd, data->str, data->len) && ftruncate(fd, (off_t)data->len) == 0;
}

bool job_write(const char *path, const char *size, GError **error) {
    guint64 expected = 0;
    struct stat st;
    if (!count_parse(size, &expected, error))
        return false;
    g_autoptr(GString) data = fd_read_all(STDIN_FILENO, expected);
    if (!data || data->len != expected)
        return error_set(error, ERROR_FAILED, "the contents did not arrive whole, so %s is unchanged", path);
    if (g_str_has_suffix(path, "/"))
        return error_set(error, ERROR_INVALID, "%s names a folder", path);
    umask(022);
    if (lstat(path, &st) < 0) {
        if (errno != ENOENT || !rename_over(path, data, 0644))
            return path_fail("write", path, error);
        return true;
    }
    g_autofree char *real = realpath(path, NULL);
    if (!real || stat(real, &st) < 0 || access(real, W_OK) < 0)
        return path_fail("write", path, error);
    if (!regular_check(path, &st, error))
        return false;
    if (rename_over(real, data, st.st_mode & 0777))
        return true;
    /* A file that is shared by itself, or whose folder is read-only, can only be changed in place. */
    bool in_place = errno == EBUSY || errno == EACCES || errno == EROFS;
    if (!in_place || !overwrite(real, data))
        return path_fail("write", path, error);
    return true;
}

/* Where path leads, even if nothing is there yet. */
static char *links_follow(const char *path) {
    char *current = g_strdup(path);
    for (int i = 0; i < LINKS_LIMIT; i++) {
        g_autofree char *target = g_file_read_link(current, NULL);
        if (!target)
            break;
        g_autofree char *folder = g_path_get_dirname(current);
        g_free(current);
        current = g_path_is_absolute(target) ? g_strdup(target) : g_build_filename(folder, target, NULL);
    }
    return current;
}

/* Returns 0 after the empty frame, 1 if the input ends before that, and -1 with errno set on failure. */
static gint64 frames_copy(int to) {
    for (guint32 length = 0; fread(&length, sizeof length, 1, stdin) == 1;) {
        if (length == 0)
            return 0;
        char chunk[COPY_SIZE];
        for (size_t left = GUINT32_FROM_BE(length), size; left > 0; left -= size) {
            size = fread(chunk, 1, MIN(left, sizeof chunk), stdin);
            if (size == 0)
                return 1;
            if (!fd_write_all(to, chunk, size))
                return -1;
        }
    }
    return 1;
}

static gint64 input_copy(int to) {
    return stream_copy(STDIN_FILENO, to);
}

/* The input is whole if copy returns expected. */
static bool contents_replace(const char *path, gint64 (*copy)(int to), guint64 expected, GError **error) {
    struct stat st;
    bool exists = stat(path, &st) == 0;
    if (!exists && errno != ENOENT)
        return path_fail("write", path, error);
    if (exists && !regular_check(path, &st, error))
        return false;
    if (g_str_has_suffix(path, "/"))
        return path_refuse(EISDIR, path, "names a folder", error);

    umask(022);
    g_autofree char *real = links_follow(path);
    g_auto(Draft) draft = {0};
    if (!draft_open(&draft, real))
        return path_fail("write", path, error);
    gint64 copied = copy(draft.fd);
    if (copied < 0)
        return path_fail("write", path, error);
    /* The input also ends when the client is interrupted. */
    if ((guint64)copied != expected)
        return error_set(error, ERROR_FAILED, "the contents did not arrive whole, so %s is unchanged", path);
    if (!draft_commit(&draft, exists ? st.st_mode & 07777 : 0644))
        return path_fail("write", path, error);
    return true;
}

bool job_replace(const char *path, const char *size, GError **error) {
    guint64 expected = 0;
    if (!count_parse(size, &expected, error))
        return false;
    return contents_replace(path, input_copy, expected, error);
}

bool job_store(const char *folder, GError **error) {
    for (guint32 length = 0; fread(&length, sizeof length, 1, stdin) == 1;) {
        char given[PATH_MAX] = "";
        if (GUINT32_FROM_BE(length) >= sizeof given)
            return path_refuse(ENAMETOOLONG, "a path", "is too long", error);
        if (fread(given, GUINT32_FROM_BE(length), 1, stdin) != 1)
            return error_set(error, ERROR_FAILED, "a path did not arrive whole");
        g_autofree char *path = g_canonicalize_filename(given, folder);
        if (!contents_replace(path, frames_copy, 0, error))
            return false;
    }
    return true;
}

static void entry_print(const char *folder, const char *name) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    struct stat st;
    mode_t mode = lstat(path, &st) == 0 ? st.st_mode : 0;
    const char *type = S_ISREG(mode) ? "file" : S_ISDIR(mode) ? "folder" : S_ISLNK(mode) ? "link" : "other";
    printf("%s %" G_GUINT64_FORMAT " %s%c", type, S_ISREG(mode) ? (guint64)st.st_size : 0, name, '\0');
}

bool job_list(const char *path, const char *offset, GError **error) {
    guint64 start = 0;
    g_autoptr(GDir) folder = count_parse(offset, &start, error) ? g_dir_open(path, 0, error) : NULL;
    g_autoptr(GPtrArray) names = list_new();
    if (!folder)
        return false;
    for (const char *name; (name = g_dir_read_name(folder));)
        list_add(names, name);
    list_sort(names);
    printf("%u%c", names->len, '\0');
    for (guint64 i = start; i < names->len && i - start < LIST_LIMIT; i++)
        entry_print(path, names->pdata[i]);
    return true;
}
