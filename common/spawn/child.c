#include "common/spawn/child.h"

#include "common/base/text.h"
#include "common/protocol/wire.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define CHANNEL_FD 3
/* What a login gives; more breaks programs that use select(). */
#define OPEN_FILES 1024

G_GNUC_NORETURN static void child_fail(int status, const char *what, const char *why) {
    g_autofree char *shown = text_escape(what);
    dprintf(STDERR_FILENO, "sandbox: %s: %s\n", shown, why);
    _exit(status);
}

/* Moves each to its index, and closes all others. */
static bool descriptors_arrange(int from[CHANNEL_FD + 1]) {
    for (int i = 0; i <= CHANNEL_FD; i++)
        if ((from[i] = fcntl(from[i], F_DUPFD, CHANNEL_FD + 1)) < 0)
            return false;
    for (int i = 0; i <= CHANNEL_FD; i++)
        if (dup2(from[i], i) < 0)
            return false;
    /* gVisor refuses a higher end. */
    return close_range(CHANNEL_FD + 1, INT_MAX, 0) == 0;
}

static void leader_send(LeaderMessage message) {
    send(CHANNEL_FD, &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* An interactive shell ignores the SIGTERM with which systemd stops its scope, so it gets a SIGHUP as well. The
 * terminal's own signals come from PID 1 where the kernel doesn't send them: see keys.h. */
static int leader_follow(pid_t command, int terminal) {
    sigset_t awaited;
    sigemptyset(&awaited);
    for (const int *number = (int[]){SIGCHLD, SIGTERM, SIGINT, SIGQUIT, SIGTSTP, SIGWINCH, 0}; *number; number++)
        sigaddset(&awaited, *number);
    for (;;) {
        siginfo_t info;
        int status = 0;
        int number = sigwaitinfo(&awaited, &info);
        bool sent = number > 0 && info.si_code == SI_USER;
        if (sent && number == SIGTERM && info.si_pid == 0)
            kill(-command, SIGHUP);
        else if (sent && number != SIGTERM && info.si_pid == 1 && tcgetpgrp(terminal) > 1)
            kill(-tcgetpgrp(terminal), number);
        pid_t changed = waitpid(command, &status, WUNTRACED | WNOHANG);
        if (changed != 0 && !WIFSTOPPED(status))
            return status;
        if (changed != 0)
            leader_send((LeaderMessage){LEADER_STOPPED, 0});
    }
}

/* The kernel ignores Ctrl-Z for a session's leader, so a command on a terminal gets a parent that leads in its place.
 * Returns only in the command's process. */
static void leader_start(int terminal) {
    if (ioctl(terminal, TIOCSCTTY, 0) < 0)
        child_fail(STATUS_FAILURE, "terminal", strerror(errno));
    pid_t command = fork();
    if (command < 0)
        child_fail(STATUS_FAILURE, "fork", strerror(errno));
    if (command == 0) {
        if (setpgid(0, 0) < 0 || tcsetpgrp(terminal, getpid()) < 0)
            child_fail(STATUS_FAILURE, "terminal", strerror(errno));
        leader_send((LeaderMessage){LEADER_STARTED, getpid()});
        return;
    }
    /* The terminal stays open, so that it outlasts a command that closes its streams. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fd != terminal)
            close(fd);
    int status = leader_follow(command, terminal);
    /* Our exit hangs up on the terminal's foreground, which must not be what the command left behind. */
    tcsetpgrp(terminal, getpid());
    leader_send((LeaderMessage){LEADER_ENDED, status});
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNAL + WTERMSIG(status));
}

/* Every signal is blocked meanwhile. */
static void inheritance_reset(GVariant *program) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = MIN(OPEN_FILES, files.rlim_max);
        setrlimit(RLIMIT_NOFILE, &files);
    }
    umask((mode_t)dict_number(program, "umask"));
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, SIG_DFL);
}

static void signals_unblock(void) {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

G_GNUC_NORETURN static void child_run(Wire *message) {
    g_autoptr(GVariant) program = dict_child(message->body, "program");
    int fds[] = {wire_take_fd(message, "stdin"), wire_take_fd(message, "stdout"), wire_take_fd(message, "stderr"),
                 CHANNEL_FD};
    sigset_t all;
    char go = 0;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    if (!descriptors_arrange(fds))
        _exit(STATUS_FAILURE);
    /* The daemon is checking this process meanwhile, so this costs no time. */
    inheritance_reset(program);
    const char *cwd = dict_string(program, "cwd");
    char **argv = dict_strings(program, "argv");
    environ = dict_strings(program, "env");
    bool has_terminal = dict_has(message->body, "terminal");
    if (read(CHANNEL_FD, &go, 1) != 1)
        _exit(STATUS_FAILURE);
    if (has_terminal)
        leader_start((int)dict_number(message->body, "terminal"));
    close(CHANNEL_FD);
    signals_unblock();

    if (chdir(cwd) < 0)
        child_fail(STATUS_FAILURE, cwd, errno == ENOENT ? "no such folder in the sandbox" : strerror(errno));
    execvp(argv[0], argv);
    if (errno == ENOENT || errno == ENOTDIR)
        child_fail(STATUS_NOT_FOUND, argv[0], strchr(argv[0], '/') ? strerror(errno) : "command not found");
    child_fail(STATUS_CANNOT_RUN, argv[0], strerror(errno));
}

G_GNUC_NORETURN static void child_main(ChildSetup setup, int inherited, int channel) {
    /* A signal that comes while it waits must end it now, not the command later. */
    signals_unblock();
    if (!descriptors_arrange((int[]){inherited, channel, channel, channel}))
        _exit(STATUS_FAILURE);
    if (close_range(STDOUT_FILENO, STDERR_FILENO, 0) < 0)
        _exit(STATUS_FAILURE);
    if (setsid() < 0)
        _exit(STATUS_FAILURE);
    if (!setup(STDIN_FILENO, CHANNEL_FD))
        _exit(STATUS_FAILURE);
    Wire *message = wire_receive(CHANNEL_FD);
    if (!message || !wire_is(message, "run"))
        _exit(STATUS_FAILURE);
    child_run(message);
}

bool child_fork(ChildSetup setup, int inherited, Child *child, GError **error) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(error, "cannot open a socket");
    auto_fd int ours = ends[0];
    auto_fd int theirs = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(error, "cannot start a process");
    if (pid == 0)
        child_main(setup, inherited, theirs);
    *child = (Child){pid, fd_steal(&ours)};
    return true;
}

void child_fds_clear(ChildFds *fds) {
    for (int i = 0; i < 3; i++)
        fd_close(&fds->streams[i]);
}

bool child_assign(const Child *child, GVariant *program, const ChildFds *ends) {
    g_auto(Fds) fds = {0};
    GVariant *in = fds_copy(&fds, ends->streams[STDIN_FILENO]);
    GVariant *out = fds_copy(&fds, ends->streams[STDOUT_FILENO]);
    GVariant *err = fds_copy(&fds, ends->streams[STDERR_FILENO]);
    GVariant *terminal = ends->terminal < 0 ? NULL : value_number((guint64)ends->terminal);
    GVariant *body =
        dict_new("program", program, "stdin", in, "stdout", out, "stderr", err, "terminal", terminal, NULL);
    return wire_send(child->channel, "run", 0, body, &fds);
}

void child_release(int channel) {
    send(channel, "", 1, MSG_NOSIGNAL);
}
