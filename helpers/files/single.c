#include "helpers/files/single.h"

#include "common/base/text.h"
#include "helpers/files/stream.h"

#include <sys/stat.h>

static bool count_parse(const char *text, guint64 *count, GError **error) {
    return text_to_number(text, G_MAXINT64, count) || error_set(error, ERROR_INVALID, "%s is not a number", text);
}

static bool regular_check(const char *path, const struct stat *st, GError **error) {
    return S_ISREG(st->st_mode) ||
           error_set(error, ERROR_INVALID, "%s is %s", path, S_ISDIR(st->st_mode) ? "a folder" : "not a regular file");
}

bool job_read(const char *path, const char *offset, GError **error) {
    auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct stat st;
    guint64 start = 0;
    if (fd < 0 || fstat(fd, &st) < 0)
        return path_fail("read", path, error);
    if (!regular_check(path, &st, error) || !count_parse(offset, &start, error))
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
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *draft = g_build_filename(folder, ".sandbox-XXXXXX", NULL);
    auto_fd int fd = g_mkdir_with_parents(folder, 0755) < 0 ? -1 : g_mkstemp(draft);
    if (fd < 0)
        return false;
    if (fd_write_all(fd, data->str, data->len) && fchmod(fd, mode) == 0 && fsync(fd) == 0 && rename(draft, path) == 0)
        return true;
    int failure = errno;
    unlink(draft);
    errno = failure;
    return false;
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
    if (lstat(path, &st) < 0)
        return (errno == ENOENT && rename_over(path, data, 0644)) || path_fail("write", path, error);
    g_autofree char *real = realpath(path, NULL);
    if (!real || stat(real, &st) < 0 || access(real, W_OK) < 0)
        return path_fail("write", path, error);
    if (!regular_check(path, &st, error))
        return false;
    /* A file that is shared by itself, or whose folder is read-only, can only be changed in place. */
    return rename_over(real, data, st.st_mode & 0777) ||
           ((errno == EBUSY || errno == EACCES || errno == EROFS) && overwrite(real, data)) ||
           path_fail("write", path, error);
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
