/* Keeps a service running. Its processes stay in our process group, so they get each signal that we do. */
#include "common/protocol/file-jobs.h"
#include "helpers/files/files.h"

#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define FIRST_DELAY (SECONDS / 4)
#define LAST_DELAY (60 * SECONDS)
/* After a run of this length, the delay starts small again. */
#define STEADY (30 * SECONDS)

static sigset_t awaited;
static bool ending;

/* Returns at the next signal, or at the deadline. */
static void signal_await(gint64 deadline) {
    gint64 left = MAX(deadline - g_get_monotonic_time(), 0);
    struct timespec timeout = {left / SECONDS, left % SECONDS * 1000};
    siginfo_t info;
    int number = sigtimedwait(&awaited, &info, deadline == DEADLINE_NEVER ? NULL : &timeout);
    /* SIGHUP asks many a server to reload. */
    if ((number == SIGTERM || number == SIGINT || number == SIGQUIT) && info.si_pid != getpid())
        ending = true;
}

/* Returns its status, as a shell gives it. */
static int line_run(const char *line) {
    int status = 0;
    pid_t child = fork();
    if (child == 0) {
        sigprocmask(SIG_UNBLOCK, &awaited, NULL);
        execl("/bin/sh", "sh", "-c", line, NULL);
        perror("/bin/sh");
        _exit(STATUS_NOT_FOUND);
    }
    if (child < 0)
        return STATUS_CANNOT_RUN;
    while (waitpid(child, &status, WNOHANG) == 0)
        signal_await(DEADLINE_NEVER);
    return WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNAL + WTERMSIG(status);
}

int job_service(const char *line) {
    umask(022);
    sigemptyset(&awaited);
    for (const int *number = (int[]){SIGCHLD, SIGTERM, SIGINT, SIGQUIT, SIGHUP, SIGUSR1, SIGUSR2, 0}; *number; number++)
        sigaddset(&awaited, *number);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    for (gint64 delay = FIRST_DELAY;; delay = MIN(2 * delay, LAST_DELAY)) {
        gint64 steady_at = deadline_in(STEADY);
        int status = line_run(line);
        signal_await(0);
        if (ending)
            return status;
        /* What it has left behind may hold its port. */
        kill(0, SIGTERM);
        delay = deadline_passed(steady_at) ? FIRST_DELAY : delay;
        dprintf(STDERR_FILENO, SERVICE_ENDED "%d, and starts again in %g s\n", status, (double)delay / SECONDS);
        for (gint64 deadline = deadline_in(delay); !ending && !deadline_passed(deadline);)
            signal_await(deadline);
        if (ending)
            return status;
        dprintf(STDERR_FILENO, SERVICE_RESTARTED);
    }
}
