/* sandbox-init: PID 1 of a sandbox. It starts as root, builds the confinement that the daemon describes, gives up
 * every privilege, and from then on forks the commands and carries their streams. It has three parts, each of which
 * calls only those after it:
 *
 *   confine/  builds the root, loads the seccomp filter, and judges opens and repeated calls
 *   vm/       boots a virtual machine, and passes the commands on to its agent
 *   session/  talks to the daemon and the clients, and keeps output and exit statuses
 *
 * Without a virtual machine, common/spawn forks, signals and reaps the commands, and holds their terminals. */
#include "common/protocol/vm.h"
#include "common/spawn/loop.h"
#include "common/spawn/processes.h"
#include "helpers/init/confine/calls.h"
#include "helpers/init/confine/cgroup.h"
#include "helpers/init/confine/children.h"
#include "helpers/init/confine/confine.h"
#include "helpers/init/confine/guard.h"
#include "helpers/init/confine/screen.h"
#include "helpers/init/dispatch.h"
#include "helpers/init/session/command.h"
#include "helpers/init/session/daemon.h"
#include "helpers/init/session/lease.h"
#include "helpers/init/vm/machine.h"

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
    for (struct signalfd_siginfo info; read(signals, &info, sizeof info) == sizeof info;) {
        if (info.ssi_signo == SIGTERM && info.ssi_code == SI_USER && info.ssi_pid == 0)
            stop = true;
        if (info.ssi_signo == VM_STOP_SIGNAL)
            machine_shut_down();
    }
    return stop;
}

static void parts_prepare(void) {
    confine_prepare();
    daemon_prepare();
    lease_prepare();
    /* This pauses and resumes streams, so it comes before spawn says which it waits for. */
    commands_prepare();
    processes_prepare();
    machine_prepare();
}

static void parts_dispatch(void) {
    screen_dispatch();
    machine_receive();
    daemon_dispatch();
    spare_reap();
    processes_reap();
    /* These come between the reaping and the report of an exit, so that the exit follows what led to it. */
    confine_report_blocked();
    lease_dispatch();
    commands_read();
    processes_dispatch();
    machine_dispatch();
    commands_dispatch();
    calls_dispatch();
}

static bool somebody_waits(void) {
    return commands_count_clients() > 0 || machine_owes_explanation() ||
           (machine_has_ended() && commands_await_daemon());
}

static void serve(int signals) {
    gint64 leave_at = DEADLINE_NEVER;
    while (leave_at == DEADLINE_NEVER || (somebody_waits() && !deadline_passed(leave_at))) {
        loop_want(signals, POLLIN);
        loop_wake_at(leave_at);
        parts_prepare();
        loop_wait();

        bool stop = false;
        if (loop_ready(signals))
            stop = signals_read(signals);
        if (leave_at == DEADLINE_NEVER && (stop || guard_is_gone() || machine_has_ended())) {
            kill(-1, SIGKILL);
            machine_end(NULL);
            guard_let_go();
            dispatch_refuse_commands();
            leave_at = deadline_in(FAREWELL);
        }
        parts_dispatch();
    }
}

/* Returns a signalfd, or -1. */
static int signals_open(void) {
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGCHLD);
    sigaddset(&mask, SIGTERM);
    sigaddset(&mask, VM_STOP_SIGNAL);
    if (sigprocmask(SIG_BLOCK, &mask, NULL) < 0)
        return -1;
    if (signal(SIGPIPE, SIG_IGN) == SIG_ERR)
        return -1;
    return signalfd(-1, &mask, SFD_CLOEXEC | SFD_NONBLOCK);
}

/* The inherited one is the host's /dev/null. */
static bool stdin_replace(void) {
    int ends[2];
    if (pipe(ends) < 0)
        return false;
    auto_fd int reader = ends[0];
    close(ends[1]);
    return dup2(reader, STDIN_FILENO) >= 0;
}

static bool init_run(const char *socket_path, int *ready, GError **error) {
    auto_fd int signals = signals_open();
    if (signals < 0)
        return error_errno(error, "cannot set up signals");
    if (!stdin_replace())
        return error_errno(error, "cannot replace stdin");
    processes_init(&children_supplier);
    if (!dispatch_begin(socket_path, error))
        return false;
    if (!fd_write_all(*ready, "", 1))
        return error_errno(error, "cannot report readiness");
    fd_close(ready);
    serve(signals);
    return true;
}

static bool init_start(const char *socket_path, const char *work_slice, GError **error) {
    int ready[2];
    umask(022);
    if (!cgroup_enter_namespace(work_slice, error))
        return false;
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
    if (read(ready[0], &byte, 1) != 1)
        return error_set(error, ERROR_FAILED, "init did not start");
    return true;
}

int main(int argc, char **argv) {
    g_autoptr(GError) error = NULL;
    if (argc != 3) {
        g_printerr("sandbox-init is started by sandboxd; see sandboxctl --help\n");
        return EXIT_FAILURE;
    }
    if (!init_start(argv[1], argv[2], &error)) {
        g_printerr("%s\n", error->message);
        _exit(EXIT_FAILURE);
    }
    /* Exit handlers expect the /proc and the libraries that this process started with. */
    _exit(EXIT_SUCCESS);
}
