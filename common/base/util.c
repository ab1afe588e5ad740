#include "common/base/util.h"

#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

GQuark error_domain(void) {
    return g_quark_from_static_string("sandboxd-error");
}

void error_format(GError **error, ErrorCode code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    g_propagate_error(error, g_error_new_valist(error_domain(), (int)code, format, args));
    va_end(args);
}

void error_format_errno(GError **error, const char *format, ...) {
    int saved = errno;
    va_list args;
    va_start(args, format);
    g_autofree char *what = g_strdup_vprintf(format, args);
    va_end(args);
    g_set_error(error, error_domain(), ERROR_FAILED, "%s: %s", what, strerror(saved));
    errno = saved;
}

GPtrArray *list_new(void) {
    return g_ptr_array_new_null_terminated(1, g_free, true);
}

void list_add(GPtrArray *list, const char *item) {
    g_ptr_array_add(list, g_strdup(item));
}

GPtrArray *list_from(const char *const *items) {
    GPtrArray *list = list_new();
    for (; *items; items++)
        list_add(list, *items);
    return list;
}

bool list_has(GPtrArray *list, const char *item) {
    return g_ptr_array_find_with_equal_func(list, item, g_str_equal, NULL);
}

void list_add_unique(GPtrArray *list, const char *item) {
    if (!list_has(list, item))
        list_add(list, item);
}

static int item_compare(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void list_sort(GPtrArray *list) {
    g_ptr_array_sort(list, item_compare);
}

const char *const *list_strv(GPtrArray *list) {
    return (const char *const *)list->pdata;
}

void *user_table_ensure(GHashTable **table, uid_t user, const void *initial, size_t size) {
    if (!*table)
        *table = g_hash_table_new(NULL, NULL);
    if (!g_hash_table_contains(*table, GUINT_TO_POINTER(user)))
        g_hash_table_insert(*table, GUINT_TO_POINTER(user), g_memdup2(initial, size));
    return g_hash_table_lookup(*table, GUINT_TO_POINTER(user));
}

void fd_close(int *fd) {
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

bool fd_set_nonblocking(int fd) {
    int flags = fcntl(fd, F_GETFL);
    return flags >= 0 && fcntl(fd, F_SETFL, flags | O_NONBLOCK) == 0;
}

bool fd_write_all(int fd, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t n = write(fd, (const char *)data + done, size - done);
        if (n < 0 && errno != EINTR)
            return false;
        done += n > 0 ? (size_t)n : 0;
    }
    return true;
}

bool fd_seek_new_line(int fd) {
    off_t size = lseek(fd, 0, SEEK_END);
    char last = '\n';
    if (size < 0 || (size > 0 && pread(fd, &last, 1, size - 1) != 1))
        return false;
    return last == '\n' || fd_write_all(fd, "\n", 1);
}

GString *fd_read_all(int fd, size_t limit) {
    g_autoptr(GString) text = g_string_new(NULL);
    for (;;) {
        char chunk[8192];
        ssize_t n = read(fd, chunk, sizeof chunk);
        if (n == 0)
            return g_steal_pointer(&text);
        if (n < 0 && errno == EINTR)
            continue;
        if (n < 0)
            return NULL;
        g_string_append_len(text, chunk, n);
        if (text->len > limit) {
            errno = EFBIG;
            return NULL;
        }
    }
}

GString *file_read(int dir, const char *path, size_t limit) {
    auto_fd int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return NULL;
    if (!S_ISREG(st.st_mode)) {
        errno = S_ISDIR(st.st_mode) ? EISDIR : EINVAL;
        return NULL;
    }
    return fd_read_all(fd, limit);
}

int file_open(int dir, const char *path, int flags, uint64_t resolve) {
    struct open_how how = {
        .flags = (unsigned)flags | O_CLOEXEC, .resolve = resolve, .mode = flags & O_CREAT ? 0600 : 0};
    /* A confined lookup gives up with EAGAIN when it races with any rename or mount on the machine. */
    for (int tries = 0;; tries++) {
        int fd = (int)syscall(SYS_openat2, dir, path, &how, sizeof how);
        if (fd >= 0 || errno != EAGAIN || tries == 100)
            return fd;
    }
}

void string_set(char **string, const char *text) {
    g_autofree char *old = *string;
    *string = g_strdup(text);
}

bool file_replace(const char *folder, const char *name, const void *data, size_t size, GError **error) {
    g_autofree char *draft = g_strconcat(name, ".new", NULL);
    auto_fd int dir = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_fd int fd = dir < 0 ? -1 : openat(dir, draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd >= 0 && fd_write_all(fd, data, size) && fsync(fd) == 0 && renameat(dir, draft, dir, name) == 0 &&
        fsync(dir) == 0)
        return true;
    error_format_errno(error, "cannot write %s/%s", folder, name);
    if (fd >= 0)
        unlinkat(dir, draft, 0);
    return false;
}

bool file_publish(const char *path, const void *data, size_t size, GError **error) {
    g_autofree char *draft = g_strconcat(path, ".new", NULL);
    auto_fd int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0 || fchmod(fd, 0644) != 0 || !fd_write_all(fd, data, size) || rename(draft, path) != 0)
        return error_errno(error, "cannot write %s", path);
    return true;
}

GVariant *fds_give(Fds *fds, int *fd) {
    if (*fd < 0)
        return NULL;
    g_assert(fds->count < FDS_MAX);
    fds->fd[fds->count] = fd_steal(fd);
    return g_variant_new_handle((int)fds->count++);
}

GVariant *fds_copy(Fds *fds, int fd) {
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 3);
    return fds_give(fds, &copy);
}

int fds_take(Fds *fds, GVariant *dict, const char *key) {
    gint32 handle = -1;
    if (!g_variant_lookup(dict, key, "h", &handle) || handle < 0 || (unsigned)handle >= fds->count)
        return -1;
    return fd_steal(&fds->fd[handle]);
}

void fds_clear(Fds *fds) {
    while (fds->count > 0)
        fd_close(&fds->fd[--fds->count]);
}

int deadline_timeout(gint64 deadline) {
    if (deadline == DEADLINE_NEVER)
        return -1;
    gint64 left = (deadline - g_get_monotonic_time() + MSEC - 1) / MSEC;
    return (int)CLAMP(left, 0, G_MAXINT);
}
