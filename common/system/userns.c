#include "common/system/userns.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static bool map_write(pid_t pid, const char *name, const char *map) {
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
    auto_fd int file = open(path, O_WRONLY | O_CLOEXEC);
    return file >= 0 && fd_write_all(file, map, strlen(map));
}

bool userns_map(pid_t pid, const char *users, const char *groups) {
    return map_write(pid, "uid_map", users) && map_write(pid, "gid_map", groups);
}

/* In the child, which stays in the old namespace. Without a capability there, it must first give up setgroups(). */
G_GNUC_NORETURN static void mapper_run(int entered, pid_t pid, const char *users, const char *groups) {
    char byte = 0;
    if (read(entered, &byte, 1) != 1 || !map_write(pid, "uid_map", users))
        _exit(errno);
    if (!map_write(pid, "gid_map", groups) &&
        !(map_write(pid, "setgroups", "deny") && map_write(pid, "gid_map", groups)))
        _exit(errno);
    _exit(EXIT_SUCCESS);
}

bool userns_enter(const char *users, const char *groups, GError **error) {
    int ends[2] = {-1, -1};
    pid_t self = getpid();
    pid_t mapper = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    auto_fd int reader = ends[0];
    auto_fd int writer = ends[1];
    if (mapper == 0) {
        fd_close(&writer);
        mapper_run(reader, self, users, groups);
    }
    if (mapper < 0 || unshare(CLONE_NEWUSER) < 0 || !fd_write_all(writer, "", 1))
        return error_errno(error, "cannot make a user namespace");
    int status = 0;
    waitpid(mapper, &status, 0);
    errno = WEXITSTATUS(status);
    if (status != 0)
        return error_errno(error, "cannot map the IDs of a user namespace");
    return true;
}

/* A namespace needs a process while it is being made. */
static int userns_make(const char *users, const char *groups, GError **error) {
    pid_t holder = fork();
    if (holder == 0) {
        /* Or its files in /proc would belong to the host's root. */
        if (unshare(CLONE_NEWUSER) < 0 || prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0 ||
            prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
            _exit(errno);
        _exit(kill(getpid(), SIGSTOP));
    }
    int status = 0;
    bool held = holder > 0 && waitpid(holder, &status, WUNTRACED) == holder && WIFSTOPPED(status);
    g_autofree char *path = g_strdup_printf("/proc/%d/ns/user", holder);
    errno = holder > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : errno;
    bool mapped = held && userns_map(holder, users, groups);
    int namespace = mapped ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (namespace < 0)
        error_format_errno(error, "cannot make a user namespace, which an image needs");
    if (held && kill(holder, SIGKILL) == 0)
        waitpid(holder, NULL, 0);
    return namespace;
}

/* The IDs from first on, around a hole for own. */
static char *map_format(guint32 own, guint32 first) {
    GString *map = g_string_new(NULL);
    g_string_append_printf(map, "0 %u %u\n%u %u 1\n", first, MIN(own, BLOCK_SIZE_IDS), own, own);
    if (own < BLOCK_SIZE_IDS - 1)
        g_string_append_printf(map, "%u %u %u\n", own + 1, first + own + 1, BLOCK_SIZE_IDS - own - 1);
    return g_string_free(map, false);
}

static int userns_around(GVariant *user, guint32 first, GError **error) {
    guint64 uid = dict_number(user, "uid");
    guint64 gid = dict_number(user, "gid");
    guint64 block = dict_number(user, "block");
    if (uid == 0 || gid == 0 || block < BLOCKS_START || block >= BLOCKS_END) {
        error_format(error, ERROR_DENIED, "root and its group cannot use an image: run this as an ordinary user");
        return -1;
    }
    g_autofree char *users = map_format((guint32)uid, first);
    g_autofree char *groups = map_format((guint32)gid, first);
    return userns_make(users, groups, error);
}

int userns_for_image(GVariant *user, GError **error) {
    return userns_around(user, (guint32)dict_number(user, "block"), error);
}

int userns_for_root(GVariant *user, GError **error) {
    return userns_around(user, 0, error);
}

int userns_without_blocks(GError **error) {
    g_autofree char *map =
        g_strdup_printf("0 0 %u\n%u %u %u\n", BLOCKS_START, BLOCKS_END, BLOCKS_END, G_MAXUINT32 - BLOCKS_END);
    return userns_make(map, map, error);
}

/* A map can't be empty. */
int userns_without_groups(void) {
    return userns_make("0 0 4294967295\n", "4294967294 4294967294 1\n", NULL);
}
