#include "helpers/vm-agent/engine.h"

#include "common/protocol/engine.h"
#include "common/protocol/layout.h"
#include "common/spawn/loop.h"
#include "helpers/vm-agent/agent.h"
#include "helpers/vm-agent/groups.h"
#include "helpers/vm-agent/root.h"

#include <signal.h>
#include <sys/pidfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define SOCKET_PATH "/run/docker.sock"
#define ENGINE_GROUP SERVICES_GROUP "/engine"
/* Docker's layers are overlays, which can't lie on the root's. containerd keeps its data there too. */
#define DATA_ON_DISK DISK_MOUNT "/docker"
#define DATA_PATH "/var/lib/docker"

static int listener = -1;
static int keeper = -1; /* a pidfd */

static bool programs_link(GError **error) {
    mkdir(ENGINE_PROGRAMS, 0755);
    for (const char *const *path = STRV(ENGINE_KEEPER, ENGINE_PROGRAMS "/runc", ENGINE_PROGRAMS "/modprobe"); *path;
         path++)
        if (symlink(FILES_INSIDE, *path) < 0)
            return error_errno(error, "cannot make %s", *path);
    return true;
}

static bool socket_listen(GError **error) {
    struct sockaddr_un address = {AF_UNIX, SOCKET_PATH};
    listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) < 0 || listen(listener, SOMAXCONN) < 0)
        return error_errno(error, "cannot listen on " SOCKET_PATH);
    if (chown(SOCKET_PATH, root_tree()->uid, root_tree()->gid) < 0 || chmod(SOCKET_PATH, 0660) < 0)
        return error_errno(error, "cannot give " SOCKET_PATH " to its owner");
    /* Clients look in /var/run, which may be missing, or in an image a folder of its own. */
    (void)!symlink("/run", "/var/run");
    (void)!symlink(SOCKET_PATH, "/var" SOCKET_PATH);
    return true;
}

bool engine_begin(GError **error) {
    if (listener >= 0)
        return true;
    mkdir(DATA_ON_DISK, 0710);
    if (!root_bind(DATA_ON_DISK, DATA_PATH, error) || !programs_link(error))
        return false;
    return socket_listen(error);
}

/* In the child. */
static void keeper_set_up(void *data) {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setsid();
    setpriority(PRIO_PROCESS, 0, 0);
    group_enter(ENGINE_GROUP, getpid());
}

static bool keeper_start(GError **error) {
    GPid pid = 0;
    if (!g_spawn_async_with_fds("/", (char **)STRV(ENGINE_KEEPER, "--cgroup-parent", WORK_GROUP), NULL,
                                G_SPAWN_DO_NOT_REAP_CHILD, keeper_set_up, NULL, &pid, listener, -1, -1, error))
        return false;
    keeper = pidfd_open(pid, 0);
    if (keeper >= 0)
        return true;
    error_format_errno(error, "cannot watch it");
    kill(pid, SIGKILL);
    return false;
}

/* Otherwise it would wait for ever, and we would try again at every turn. */
static void client_drop(void) {
    int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    fd_close(&client);
}

void engine_prepare(void) {
    if (listener >= 0)
        loop_want(keeper >= 0 ? keeper : listener, POLLIN);
}

static bool is_readable(int fd) {
    return fd >= 0 && loop_ready(fd) && poll(&(struct pollfd){fd, POLLIN}, 1, 0) > 0;
}

void engine_dispatch(void) {
    g_autoptr(GError) error = NULL;
    /* It is reaped along with the orphans. */
    if (is_readable(keeper))
        fd_close(&keeper);
    if (keeper >= 0 || !is_readable(listener) || keeper_start(&error))
        return;
    g_printerr("cannot start the container engine: %s\n", error->message);
    client_drop();
}

bool engine_stop(void) {
    fd_close(&listener);
    return keeper >= 0 && pidfd_send_signal(keeper, SIGTERM, NULL, 0) == 0;
}
