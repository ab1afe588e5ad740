#include "helpers/engine/daemons.h"

#include "common/base/text.h"
#include "common/protocol/engine.h"
#include "common/protocol/layout.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

/* Where a program that is activated by a socket expects it. */
#define ACTIVATION_FD 3
#define NOTIFY_PATH ENGINE_PROGRAMS "/notify"
#define LOG_PATH "/var/log/dockerd.log"
#define LOG_TAIL 1000
/* Enough for an emulated guest on a busy host. */
#define START_SECONDS 300

typedef enum {
    NEWS_READY,
    NEWS_ENDED,
    NEWS_LATE,
} News;

static int signals = -1;
static int notifications = -1;
static int log_file = -1;
static GQueue children;

bool daemons_begin(GError **error) {
    struct sockaddr_un address = {AF_UNIX, NOTIFY_PATH};
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, SIGTERM);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    signals = signalfd(-1, &awaited, SFD_CLOEXEC | SFD_NONBLOCK);
    notifications = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    unlink(NOTIFY_PATH);
    if (signals < 0 || bind(notifications, (struct sockaddr *)&address, sizeof address) < 0)
        return error_errno(error, "cannot watch dockerd");

    g_mkdir_with_parents("/var/log", 0755);
    (void)rename(LOG_PATH, LOG_PATH ".1");
    log_file = open(LOG_PATH, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    if (log_file < 0)
        return error_errno(error, "cannot write " LOG_PATH);
    return true;
}

/* In the child. */
G_GNUC_NORETURN static void daemon_exec(const char *const *argv, bool listens) {
    g_autofree char *pid = g_strdup_printf("%d", getpid());
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    /* Without us the agent would start a second one. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(log_file, STDOUT_FILENO);
    dup2(log_file, STDERR_FILENO);
    if (listens) {
        dup2(LISTENER, ACTIVATION_FD);
        setenv("LISTEN_PID", pid, true);
        setenv("LISTEN_FDS", "1", true);
    }
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    setenv("NOTIFY_SOCKET", NOTIFY_PATH, true);
    setenv("SSL_CERT_FILE", LIVE_INSIDE "/bundle.pem", true);
    execvp(argv[0], (char **)argv);
    perror(argv[0]);
    _exit(STATUS_CANNOT_RUN);
}

static News news_await(gint64 deadline) {
    for (;;) {
        struct pollfd sources[] = {{signals, POLLIN}, {notifications, POLLIN}};
        char notification[256] = "";
        struct signalfd_siginfo info = {0};
        if (read(notifications, notification, sizeof notification - 1) > 0 && strstr(notification, "READY=1"))
            return NEWS_READY;
        if (read(signals, &info, sizeof info) > 0 && info.ssi_signo == SIGTERM)
            kill(GPOINTER_TO_INT(g_queue_peek_tail(&children)), SIGTERM);
        if (g_queue_remove(&children, GINT_TO_POINTER(waitpid(-1, NULL, WNOHANG))))
            return NEWS_ENDED;
        if (poll(sources, G_N_ELEMENTS(sources), deadline_timeout(deadline)) == 0)
            return NEWS_LATE;
    }
}

/* A daemon ends with the reason, which may take several lines. All that it logs before that begins with the time. */
static char *log_last_words(void) {
    char tail[LOG_TAIL + 1] = "";
    off_t size = lseek(log_file, 0, SEEK_END);
    if (size <= 0 || pread(log_file, tail, LOG_TAIL, MAX(size - LOG_TAIL, 0)) <= 0)
        return g_strdup("it gave no reason");
    const char *logged = g_strrstr(g_strchomp(tail), "time=\"");
    const char *after = logged ? strchr(logged, '\n') : NULL;
    const char *words = after ? after + 1 : logged;
    return text_escape(g_strdelimit((char *)(words ? words : tail), "\n", ' '));
}

bool daemon_start(const char *const *argv, bool listens, GError **error) {
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(error, "cannot start %s", argv[0]);
    if (pid == 0)
        daemon_exec(argv, listens);
    g_queue_push_tail(&children, GINT_TO_POINTER(pid));
    News news = news_await(deadline_in(START_SECONDS * SECONDS));
    if (news == NEWS_READY)
        return true;
    g_autofree char *words = log_last_words();
    const char *failure =
        news == NEWS_LATE ? "was not ready within " G_STRINGIFY(START_SECONDS) " seconds" : "did not start";
    return error_set(error, ERROR_FAILED, "%s %s: %s. Its log is " LOG_PATH ", and the next use tries again", argv[0],
                     failure, words);
}

void daemons_await(void) {
    /* dockerd is ready again each time that it has reloaded its settings. */
    while (news_await(DEADLINE_NEVER) != NEWS_ENDED)
        continue;
}

void daemons_end(void) {
    for (pid_t pid; (pid = GPOINTER_TO_INT(g_queue_pop_tail(&children)));) {
        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
    }
}
