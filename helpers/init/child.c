#include "helpers/init/child.h"

#include "common/base/text.h"
#include "common/protocol/wire.h"
#include "common/system/mount.h"
#include "common/system/privilege.h"
#include "helpers/init/calls.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define GATE_FD 3
/* What a login gives; more breaks programs that use select(). */
#define OPEN_FILES 1024

G_GNUC_NORETURN static void child_fail(int status, const char *what, const char *why) {
    g_autofree char *shown = text_escape(what);
    dprintf(STDERR_FILENO, "sandbox: %s: %s\n", shown, why);
    _exit(status);
}

/* Moves each to its index, and closes all others. */
static bool descriptors_arrange(int from[GATE_FD + 1]) {
    for (int i = 0; i <= GATE_FD; i++)
        if ((from[i] = fcntl(from[i], F_DUPFD, GATE_FD + 1)) < 0)
            return false;
    for (int i = 0; i <= GATE_FD; i++)
        if (dup2(from[i], i) < 0)
            return false;
    return close_range(GATE_FD + 1, ~0U, 0) == 0;
}

static void news_send(ChildNews news) {
    send(GATE_FD, &news, sizeof news, MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* An interactive shell ignores the SIGTERM with which systemd stops its scope, so it gets a SIGHUP as well. */
static int session_follow(pid_t command) {
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, SIGTERM);
    for (;;) {
        siginfo_t info;
        int status = 0;
        if (sigwaitinfo(&awaited, &info) == SIGTERM && info.si_code == SI_USER && info.si_pid == 0)
            kill(-command, SIGHUP);
        pid_t changed = waitpid(command, &status, WUNTRACED | WNOHANG);
        if (changed != 0 && !WIFSTOPPED(status))
            return status;
        if (changed != 0)
            news_send((ChildNews){NEWS_STOPPED, 0});
    }
}

/* The kernel ignores Ctrl-Z for a session's leader, so a command on a terminal gets a parent that leads in its place.
 * Returns only in the command's process. */
static void session_lead(int terminal) {
    if (ioctl(terminal, TIOCSCTTY, 0) < 0)
        child_fail(STATUS_FAILURE, "terminal", strerror(errno));
    pid_t command = fork();
    if (command < 0)
        child_fail(STATUS_FAILURE, "fork", strerror(errno));
    if (command == 0) {
        if (setpgid(0, 0) < 0 || tcsetpgrp(terminal, getpid()) < 0)
            child_fail(STATUS_FAILURE, "terminal", strerror(errno));
        news_send((ChildNews){NEWS_STARTED, getpid()});
        return;
    }
    /* The terminal stays open, so that it outlasts a command that closes its streams. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fd != terminal)
            close(fd);
    int status = session_follow(command);
    /* Our exit hangs up on the terminal's foreground, which must not be what the command left behind. */
    tcsetpgrp(terminal, getpid());
    news_send((ChildNews){NEWS_ENDED, status});
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNAL + WTERMSIG(status));
}

static void inheritance_reset(GVariant *request) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = MIN(OPEN_FILES, files.rlim_max);
        setrlimit(RLIMIT_NOFILE, &files);
    }
    umask((mode_t)dict_number(request, "umask"));
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

G_GNUC_NORETURN static void child_run(Wire *message) {
    g_autoptr(GVariant) request = dict_child(message->body, "request");
    int fds[] = {wire_take_fd(message, "stdin"), wire_take_fd(message, "stdout"), wire_take_fd(message, "stderr"),
                 GATE_FD};
    sigset_t all;
    char go = 0;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    if (!descriptors_arrange(fds) || read(GATE_FD, &go, 1) != 1)
        _exit(STATUS_FAILURE);
    if (dict_has(message->body, "terminal"))
        session_lead((int)dict_number(message->body, "terminal"));
    close(GATE_FD);
    inheritance_reset(request);

    const char *cwd = dict_string(request, "cwd");
    if (chdir(cwd) < 0)
        child_fail(STATUS_FAILURE, cwd, errno == ENOENT ? "no such folder in the sandbox" : strerror(errno));
    char **argv = dict_strings(request, "argv");
    environ = dict_strings(request, "env");
    execvp(argv[0], argv);
    if (errno == ENOENT || errno == ENOTDIR)
        child_fail(STATUS_NOT_FOUND, argv[0], strchr(argv[0], '/') ? strerror(errno) : "command not found");
    child_fail(STATUS_CANNOT_RUN, argv[0], strerror(errno));
}

static guint64 root_id(void) {
    auto_fd int root = open("/", O_PATH | O_CLOEXEC);
    return mount_id(root);
}

/* pivot_root() has moved every process of the namespace, as the mount's ID shows. */
static bool confinement_follow(GVariant *request) {
    g_autoptr(GVariant) user = dict_child(request, "user");
    g_auto(Fds) fds = {0};
    int calls = -1;
    return chdir("/") == 0 && root_id() != 0 && root_id() == dict_number(request, "root") &&
           privilege_drop(user, NULL) &&
           syscalls_restrict((SyscallsKind)dict_number(request, "syscalls"), &calls, NULL) &&
           wire_send(GATE_FD, "confined", 0, dict_new("calls", fds_give(&fds, &calls), NULL), &fds);
}

G_GNUC_NORETURN static void child_main(int report, int gate) {
    /* A signal that comes while it waits must end it now, not the command later. */
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (!descriptors_arrange((int[]){report, gate, gate, gate}) || setsid() < 0 ||
        send(STDIN_FILENO, "", 1, MSG_NOSIGNAL) != 1 || close_range(0, GATE_FD - 1, 0) < 0)
        _exit(STATUS_FAILURE);
    for (Wire *message; (message = wire_receive(GATE_FD)); wire_free(message)) {
        if (wire_is(message, "run"))
            child_run(message);
        if (!confinement_follow(message->body))
            break;
    }
    _exit(STATUS_FAILURE);
}

bool child_fork(int report, Child *child, GError **error) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(error, "cannot open a socket");
    auto_fd int ours = ends[0];
    auto_fd int theirs = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(error, "cannot start a process");
    if (pid == 0)
        child_main(report, theirs);
    *child = (Child){pid, fd_steal(&ours)};
    return true;
}

void child_confine(const Child *child, GVariant *user, SyscallsKind kind) {
    if (!wire_send(child->gate, "confine", 0,
                   dict_new("user", user, "root", value_number(root_id()), "syscalls", value_number(kind), NULL), NULL))
        kill(child->pid, SIGKILL);
}

bool child_await_confined(const Child *child) {
    g_autoptr(Wire) done = wire_receive(child->gate);
    if (done)
        calls_listen(wire_take_fd(done, "calls"));
    return done != NULL;
}

bool child_assign(const Child *child, GVariant *request, const int streams[3], int terminal) {
    g_auto(Fds) fds = {0};
    GVariant *body = dict_new("request", request, "stdin", fds_copy(&fds, streams[0]), "stdout",
                              fds_copy(&fds, streams[1]), "stderr", fds_copy(&fds, streams[2]), "terminal",
                              terminal < 0 ? NULL : value_number((guint64)terminal), NULL);
    return wire_send(child->gate, "run", 0, body, &fds);
}

void child_release(int gate) {
    send(gate, "", 1, MSG_NOSIGNAL);
}
