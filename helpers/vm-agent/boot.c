#include "helpers/vm-agent/boot.h"

#include "common/protocol/vm.h"

#include <glob.h>
#include <poll.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define MODPROBE_SETTING "/proc/sys/kernel/modprobe"
#define PORT_PATIENCE (60 * SECONDS)
#define PORT_INTERVAL (2 * MSEC)
#define OPEN_FILES 524288

bool setting_write(const char *path, const char *value) {
    auto_fd int file = open(path, O_WRONLY | O_CLOEXEC);
    return file >= 0 && fd_write_all(file, value, strlen(value));
}

static bool kernel_views_mount(GError **error) {
    static const struct {
        const char *type;
        const char *path;
        unsigned long flags;
        const char *options;
    } views[] = {
        {"proc", "/proc", MS_NODEV | MS_NOEXEC},
        {"sysfs", "/sys", MS_NODEV | MS_NOEXEC},
        /* Otherwise each move of a process waits for all processors. */
        {"cgroup2", "/sys/fs/cgroup", MS_NODEV | MS_NOEXEC, "favordynmods"},
        {"devtmpfs", "/dev"},
        {"devpts", "/dev/pts", MS_NOEXEC, "ptmxmode=666,mode=600"},
        {"tmpfs", "/dev/shm", MS_NODEV, "mode=1777"},
        {"mqueue", "/dev/mqueue", MS_NODEV | MS_NOEXEC},
    };
    static const char *const links[][2] = {{"/proc/self/fd", "/dev/fd"},
                                           {"/proc/self/fd/0", "/dev/stdin"},
                                           {"/proc/self/fd/1", "/dev/stdout"},
                                           {"/proc/self/fd/2", "/dev/stderr"}};
    for (size_t i = 0; i < G_N_ELEMENTS(views); i++) {
        mkdir(views[i].path, 0755);
        if (mount(views[i].type, views[i].path, views[i].type, MS_NOSUID | views[i].flags, views[i].options) < 0)
            return error_errno(error, "cannot mount %s", views[i].path);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(links); i++)
        if (symlink(links[i][0], links[i][1]) < 0)
            return error_errno(error, "cannot make %s", links[i][1]);
    return true;
}

/* One that fails says why on the console, and shows when its device is missing. */
static void drivers_load(void) {
    glob_t found = {0};
    glob(VM_FIRST_MODULES "/*", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        auto_fd int module = open(found.gl_pathv[i], O_RDONLY | O_CLOEXEC);
        if (syscall(SYS_finit_module, module, "", 0) < 0)
            g_printerr("cannot load %s: %s\n", found.gl_pathv[i], strerror(errno));
        unlink(found.gl_pathv[i]);
    }
    globfree(&found);
}

/* The driver learns of the port, and then that the host is connected, some time after it was loaded. Until then a read
 * would look like the end. */
static int port_try(void) {
    glob_t found = {0};
    bool exists = glob("/dev/vport*", 0, NULL, &found) == 0;
    auto_fd int port = exists ? open(found.gl_pathv[0], O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1;
    globfree(&found);
    for (struct pollfd state = {port, POLLIN}; port >= 0 && poll(&state, 1, 0) > 0 && (state.revents & POLLHUP);)
        g_usleep(PORT_INTERVAL);
    return fd_steal(&port);
}

int boot_begin(GError **error) {
    umask(022);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){OPEN_FILES, OPEN_FILES});
    if (!kernel_views_mount(error))
        return -1;
    setting_write(MODPROBE_SETTING, "\n");
    /* As under any memory limit, a program may reserve more than it can use. */
    setting_write("/proc/sys/vm/overcommit_memory", "1");
    drivers_load();
    for (gint64 deadline = deadline_in(PORT_PATIENCE); !deadline_passed(deadline); g_usleep(PORT_INTERVAL)) {
        int port = port_try();
        if (port >= 0)
            return port;
    }
    error_format(error, ERROR_FAILED, "the kernel finds no virtio serial port");
    return -1;
}

void modules_permit(void) {
    static bool permitted;
    if (!permitted)
        permitted = setting_write(MODPROBE_SETTING, VM_MODPROBE);
}
