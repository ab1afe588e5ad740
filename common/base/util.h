/* Errors, descriptors and deadlines: what every program here needs. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* These numbers travel between programs of different releases: only append. */
typedef enum {
    ERROR_FAILED,
    ERROR_INVALID,
    ERROR_NOT_FOUND,
    ERROR_CONFLICT,
    ERROR_DENIED,
    ERROR_LIMIT,
    ERROR_BUSY,
    ERROR_UNSUPPORTED,
    ERROR_CANCELLED,
    ERROR_CODES,
} ErrorCode;

/* Exit statuses that we give ourselves, as timeout(1) and the shells do. */
enum {
    STATUS_TIMEOUT = 124,
    STATUS_FAILURE = 125,
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNAL = 128,
};

GQuark error_domain(void);
void error_format(GError **error, ErrorCode code, const char *format, ...) G_GNUC_PRINTF(3, 4);
void error_format_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

static inline bool error_result(void) {
    return false;
}

/* Each evaluates to false, so that a function can end with `return error_set(...)`. */
#define error_set(error, code, ...) (error_format(error, code, __VA_ARGS__), error_result())
#define error_errno(error, ...) (error_format_errno(error, __VA_ARGS__), error_result())
#define error_prefix(error, ...) (g_prefix_error(error, __VA_ARGS__), error_result())
#define error_move(error, from) (g_propagate_error(error, g_steal_pointer(from)), error_result())

static inline bool error_is(const GError *error, ErrorCode code) {
    return g_error_matches(error, error_domain(), (int)code);
}

static inline bool str_equal(const char *a, const char *b) {
    return g_strcmp0(a, b) == 0;
}

/* Replaces *string with a copy of text, which may be NULL or a part of it. */
void string_set(char **string, const char *text);

#define STRV(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A growing, NULL-terminated list of strings that owns them. */
GPtrArray *list_new(void);
/* A list of copies. */
GPtrArray *list_from(const char *const *items);
void list_add(GPtrArray *list, const char *item);
void list_add_unique(GPtrArray *list, const char *item);
bool list_has(GPtrArray *list, const char *item);
void list_sort(GPtrArray *list);
const char *const *list_strv(GPtrArray *list);

/* The user's item in *table, which starts out NULL. A new item is a copy of initial. None is ever freed. */
void *user_table_ensure(GHashTable **table, uid_t user, const void *initial, size_t size);

/* Closes and sets to -1, keeping errno. */
void fd_close(int *fd);
#define auto_fd __attribute__((cleanup(fd_close)))

static inline int fd_steal(int *fd) {
    int stolen = *fd;
    *fd = -1;
    return stolen;
}

bool fd_set_nonblocking(int fd);
bool fd_write_all(int fd, const void *data, size_t size);
/* Goes to the end of a file of lines. If a full disk or a power cut has left half a line there, it ends that line. */
bool fd_seek_new_line(int fd);
/* Reads to the end of the file. NULL with errno set on failure: EFBIG past the limit. */
GString *fd_read_all(int fd, size_t limit);
/* Reads a regular file, without ever blocking on a FIFO or device put in its place. */
GString *file_read(int dir, const char *path, size_t limit);
/* openat2(2), always close-on-exec. */
int file_open(int dir, const char *path, int flags, uint64_t resolve);
/* Replaces a root-only file so that a power cut leaves the old or the new contents. */
bool file_replace(const char *folder, const char *name, const void *data, size_t size, GError **error);

/* Replaces a file that anybody may read, whatever the umask. */
bool file_publish(const char *path, const void *data, size_t size, GError **error);

/* The descriptors that accompany a message. It owns them, and values refer to them by handle. */
#define FDS_MAX 16
typedef struct {
    int fd[FDS_MAX];
    unsigned count;
} Fds;

/* Both return a floating handle, or NULL for no descriptor. */
GVariant *fds_give(Fds *fds, int *fd);
GVariant *fds_copy(Fds *fds, int fd);
/* Takes the descriptor that dict[key] refers to; -1 if there is none. */
int fds_take(Fds *fds, GVariant *dict, const char *key);
void fds_clear(Fds *fds);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Fds, fds_clear)

/* Deadlines are times on the monotonic clock, in microseconds. */
#define MSEC ((gint64)1000)
#define SECONDS ((gint64)G_USEC_PER_SEC)
#define DEADLINE_NEVER G_MAXINT64

static inline gint64 deadline_in(gint64 usec) {
    return g_get_monotonic_time() + usec;
}

static inline bool deadline_passed(gint64 deadline) {
    return g_get_monotonic_time() >= deadline;
}

/* A timeout for poll(2). */
int deadline_timeout(gint64 deadline);
