/* sandbox-init: PID 1 of a sandbox. It starts as root, builds the confinement that the daemon describes, gives up
 * every privilege, and from then on forks the commands and carries their streams. */
#include "common/base/util.h"
#include "helpers/init/calls.h"
#include "helpers/init/command.h"
#include "helpers/init/daemon.h"
#include "helpers/init/guard.h"
#include "helpers/init/loop.h"
#include "helpers/init/screen.h"
#include "helpers/init/spare.h"

#include <sched.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

/* How long clients get to collect their last output when the sandbox stops. */
#define FAREWELL (1 * SECONDS)

/* True if the sandbox is to stop. */
static bool signals_read(int signals) {
    bool stop = false;
    /* Commands share our uid and can signal us. Only a sender outside has no PID here, and only kill() can't fake
     * that. */
    for (struct signalfd_siginfo info; read(signals, &info, sizeof info) == sizeof info;)
        stop = stop || (info.ssi_signo == SIGTERM && info.ssi_code == SI_USER && info.ssi_pid == 0);
    return stop;
}

static void serve(int signals) {
    gint64 leave_at = DEADLINE_NEVER;
    while (leave_at == DEADLINE_NEVER || (commands_count_clients() > 0 && !deadline_passed(leave_at))) {
        loop_want(signals, POLLIN);
        loop_wake_at(leave_at);
        daemon_prepare();
        commands_prepare();
        spare_prepare();
        calls_prepare();
        guard_prepare();
        screen_want();
        loop_wait();

        bool stop = (loop_ready(signals) && signals_read(signals)) || guard_is_gone();
        if (stop && leave_at == DEADLINE_NEVER) {
            kill(-1, SIGKILL);
            guard_let_go();
            daemon_refuse_commands();
            leave_at = deadline_in(FAREWELL);
        }
        screen_dispatch();
        daemon_dispatch();
        spare_reap();
        commands_reap();
        daemon_report();
        commands_dispatch();
        calls_dispatch();
    }
}

static bool init_run(const char *socket_path, int *ready, GError **error) {
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGCHLD);
    sigaddset(&mask, SIGTERM);
    auto_fd int signals = signalfd(-1, &mask, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signals < 0 || sigprocmask(SIG_BLOCK, &mask, NULL) < 0 || signal(SIGPIPE, SIG_IGN) == SIG_ERR)
        return error_errno(error, "cannot set up signals");
    /* The inherited stdin is the host's /dev/null. */
    int ends[2];
    if (pipe(ends) < 0 || dup2(ends[0], STDIN_FILENO) < 0 || close(ends[0]) < 0 || close(ends[1]) < 0)
        return error_errno(error, "cannot replace stdin");
    if (!daemon_listen(socket_path, error))
        return false;
    if (!fd_write_all(*ready, "", 1))
        return error_errno(error, "cannot report readiness");
    fd_close(ready);
    serve(signals);
    return true;
}

static bool init_start(const char *socket_path, GError **error) {
    int ready[2];
    umask(022);
    if (unshare(CLONE_NEWPID) < 0 || pipe2(ready, O_CLOEXEC) < 0)
        return error_errno(error, "cannot make a PID namespace");
    pid_t init = fork();
    if (init < 0)
        return error_errno(error, "cannot fork");
    if (init == 0) {
        close(ready[0]);
        if (unshare(CLONE_NEWNS | CLONE_NEWUTS) < 0)
            return error_errno(error, "cannot make the mount and UTS namespaces");
        return init_run(socket_path, &ready[1], error);
    }
    /* This process exits, so that no privileged one stays behind, and systemd takes init for the main process. */
    char byte = 0;
    close(ready[1]);
    return read(ready[0], &byte, 1) == 1 || error_set(error, ERROR_FAILED, "init did not start");
}

int main(int argc, char **argv) {
    g_autoptr(GError) error = NULL;
    if (argc != 2) {
        g_printerr("sandbox-init is started by sandboxd; see sandboxctl --help\n");
        return EXIT_FAILURE;
    }
    if (!init_start(argv[1], &error)) {
        g_printerr("%s\n", error->message);
        _exit(EXIT_FAILURE);
    }
    /* Exit handlers expect the /proc and the libraries that this process started with. */
    _exit(EXIT_SUCCESS);
}
