#include "init/child.h"

#include "common/dict.h"
#include "common/text.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum {
    GATE_FD = 3,
    REPORT_FD,
    FIRST_UNUSED_FD
};

/* What a login gives; more breaks programs that use select(). */
#define OPEN_FILES 1024

G_GNUC_NORETURN static void child_fail(int status, const char *what, const char *why) {
    g_autofree char *shown = text_escape(what);
    dprintf(STDERR_FILENO, "sandbox: %s: %s\n", shown, why);
    _exit(status);
}

static bool descriptors_arrange(const ChildFds *fds) {
    int from[FIRST_UNUSED_FD] = {fds->streams[0], fds->streams[1], fds->streams[2], fds->gate, fds->report};
    for (int i = 0; i < FIRST_UNUSED_FD; i++)
        if ((from[i] = fcntl(from[i], F_DUPFD, FIRST_UNUSED_FD)) < 0)
            return false;
    for (int i = 0; i < FIRST_UNUSED_FD; i++)
        if (dup2(from[i], i) < 0)
            return false;
    return close_range(FIRST_UNUSED_FD, ~0U, 0) == 0;
}

static void news_send(ChildNews news) {
    send(GATE_FD, &news, sizeof news, MSG_NOSIGNAL | MSG_DONTWAIT);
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
    int status = 0;
    while (waitpid(command, &status, WUNTRACED) == command && WIFSTOPPED(status))
        news_send((ChildNews){NEWS_STOPPED, 0});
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

void child_run(GVariant *request, const ChildFds *fds) {
    sigset_t all;
    char go = 0;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    if (!descriptors_arrange(fds) || setsid() < 0 || send(REPORT_FD, "", 1, MSG_NOSIGNAL) != 1 ||
        close(REPORT_FD) < 0 || read(GATE_FD, &go, 1) != 1)
        _exit(STATUS_FAILURE);
    if (fds->terminal >= 0)
        session_lead(fds->terminal);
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
