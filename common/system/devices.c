#include "common/system/devices.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/tasks.h"

#include <glob.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define OWN_DEVICES                                                                                                    \
    STRV("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts",    \
         "/dev/shm", "/dev/mqueue")
#define GPU_PATTERNS STRV("/dev/dri/renderD*", "/dev/kfd", "/dev/nvidia[0-9]*", "/dev/nvidiactl", "/dev/nvidia-uvm*")

static bool device_check(const char *path, int device, GError **error) {
    struct stat st;
    if (!path_is_clean(path) || !path_within(path, "/dev"))
        return error_set(error, ERROR_INVALID, "it is not in /dev; --read-only and --read-write share other files");
    if (path_within_any(path, OWN_DEVICES))
        return error_set(error, ERROR_DENIED, "a sandbox has its own, and never a terminal of the host");
    if (device < 0 || fstat(device, &st) < 0)
        return error_set(error, ERROR_NOT_FOUND, "%s", strerror(errno));
    if (!S_ISCHR(st.st_mode) && !S_ISBLK(st.st_mode))
        return error_set(error, ERROR_INVALID, "it is not a device: name each node by itself");
    /* The daemon's control group may use no device. */
    if (!task_enter_scope())
        return error_set(error, ERROR_FAILED, "cannot leave the daemon's control group");
    /* Opening one can have effects, such as resetting a board. */
    if (faccessat(device, "", R_OK, AT_EMPTY_PATH | AT_EACCESS) < 0 &&
        faccessat(device, "", W_OK, AT_EMPTY_PATH | AT_EACCESS) < 0)
        return error_set(error, ERROR_DENIED,
                         "you cannot open it yourself: ask an administrator to add you to its group");
    return true;
}

int device_open(const char *path, GError **error) {
    g_autofree char *shown = text_quote(path);
    auto_fd int device = file_open(AT_FDCWD, path, O_PATH, RESOLVE_NO_SYMLINKS);
    if (!device_check(path, device, error)) {
        g_prefix_error(error, "cannot pass %s: ", shown);
        return -1;
    }
    return fd_steal(&device);
}

GPtrArray *gpus_find(void) {
    GPtrArray *paths = list_new();
    glob_t found = {0};
    for (const char *const *pattern = GPU_PATTERNS; *pattern; pattern++)
        glob(*pattern, found.gl_pathc ? GLOB_APPEND : 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc && paths->len < DEVICES_LIMIT; i++) {
        auto_fd int device = device_open(found.gl_pathv[i], NULL);
        if (device >= 0)
            list_add(paths, found.gl_pathv[i]);
    }
    globfree(&found);
    return paths;
}

char *device_number_path(int device) {
    struct stat st = {0};
    fstat(device, &st);
    return g_strdup_printf("/dev/%s/%u:%u", S_ISBLK(st.st_mode) ? "block" : "char", major(st.st_rdev),
                           minor(st.st_rdev));
}
