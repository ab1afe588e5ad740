#include "common/trees/writers.h"

#include "common/trees/folder.h"

#include <linux/magic.h>
#include <signal.h>
#include <sys/vfs.h>

#define CGROUPS_LIMIT 65536

/* By the names of its descriptors, since a look at their files could hang. */
static bool process_writes(int process, const char *name) {
    auto_fd int folder = openat(process, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(GPtrArray) entries = folder_list(folder);
    for (unsigned i = 0; entries && i < entries->len; i++) {
        const char *number = ((FolderEntry *)entries->pdata[i])->name;
        char target[PATH_MAX] = "";
        struct stat st;
        if (readlinkat(folder, number, target, sizeof target - 1) > 0 && str_equal(path_name(target), name) &&
            fstatat(folder, number, &st, AT_SYMLINK_NOFOLLOW) == 0 && st.st_mode & S_IWUSR)
            return true;
    }
    return false;
}

static bool process_is_sandboxed(int process) {
    g_autoptr(GString) groups = file_read(process, "cgroup", CGROUPS_LIMIT);
    return groups && strstr(groups->str, "/sandbox.slice/");
}

/* It sees only the user's own processes. */
static bool writer_find(const char *name, bool except_sandboxes) {
    auto_fd int proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(GPtrArray) entries = folder_list(proc);
    for (unsigned i = 0; entries && i < entries->len; i++) {
        const char *pid = ((FolderEntry *)entries->pdata[i])->name;
        auto_fd int process = g_ascii_isdigit(*pid) ? openat(proc, pid, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
        if (process >= 0 && process_writes(process, name) && !(except_sandboxes && process_is_sandboxed(process)))
            return true;
    }
    return false;
}

/* These also refuse a lease that their server hasn't delegated. */
static bool file_is_remote(int file) {
    struct statfs st;
    return fstatfs(file, &st) == 0 && (st.f_type == NFS_SUPER_MAGIC || (guint32)st.f_type == CIFS_SUPER_MAGIC ||
                                       (guint32)st.f_type == SMB2_SUPER_MAGIC);
}

/* The kernel gives a read lease only on a file that has no writer, and only to its owner. */
bool writers_watch(WriterWatch *watch, int folder, const char *name, bool except_sandboxes) {
    struct stat st;
    watch->lease = -1;
    if (fstatat(folder, name, &st, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(st.st_mode))
        return true;
    /* That is how a writer who comes is announced. */
    (void)signal(SIGIO, SIG_IGN);
    auto_fd int file = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file >= 0 && fcntl(file, F_SETLEASE, F_RDLCK) == 0) {
        watch->lease = fd_steal(&file);
        return true;
    }
    if (file >= 0 && errno == EAGAIN && !except_sandboxes && !file_is_remote(file))
        return false;
    return !writer_find(name, except_sandboxes);
}

bool writers_have_come(const WriterWatch *watch) {
    return watch->lease >= 0 && fcntl(watch->lease, F_GETLEASE) != F_RDLCK;
}

void writers_clear(WriterWatch *watch) {
    fd_close(&watch->lease);
}
