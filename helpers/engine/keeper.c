/* sandbox-engine: runs dockerd in a virtual machine, as the guest's root, on the socket that is its standard input. It
 * lives as long as dockerd does. If that doesn't start, it tells the clients why. Its arguments go to dockerd. */
#include "common/base/text.h"
#include "common/protocol/engine.h"
#include "common/protocol/layout.h"
#include "helpers/engine/refusal.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#define LISTENER STDIN_FILENO
/* Where a program that is activated by a socket expects it. */
#define ACTIVATION_FD 3
#define NOTIFY_PATH ENGINE_PROGRAMS "/notify"
#define LOG_PATH "/var/log/dockerd.log"
#define LOG_TAIL 1000
/* Enough for an emulated guest on a busy host. */
#define START_SECONDS 300
#define ATTEMPTS 3
/* A client makes several connections, which shouldn't each wait for another attempt. */
#define RETRY_DELAY (3 * SECONDS)
#define MISSING                                                                                                        \
    "this sandbox has no dockerd. Install the package docker.io (moby-engine on Fedora) on the host, and then stop "   \
    "the "                                                                                                             \
    "sandbox. In a sandbox with an image, install it inside: sudo apt-get install docker.io"

typedef struct {
    pid_t pid;
    int signals;
    int notifications;
    bool served; /* it became ready, or was told to stop */
    bool late;
} Dockerd;

static void dockerd_clear(Dockerd *dockerd) {
    fd_close(&dockerd->signals);
    fd_close(&dockerd->notifications);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Dockerd, dockerd_clear)

/* In the child. */
G_GNUC_NORETURN static void dockerd_exec(const char *program, char **options, int log) {
    g_autoptr(GPtrArray) argv = list_from(STRV(program, "--host", "fd://"));
    g_autofree char *pid = g_strdup_printf("%d", getpid());
    sigset_t none;
    g_ptr_array_extend_and_steal(argv, list_from((const char *const *)options));
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    /* Without us the agent would start a second one. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    dup2(LISTENER, ACTIVATION_FD);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    setenv("LISTEN_PID", pid, true);
    setenv("LISTEN_FDS", "1", true);
    setenv("NOTIFY_SOCKET", NOTIFY_PATH, true);
    setenv("SSL_CERT_FILE", LIVE_INSIDE "/bundle.pem", true);
    execv(program, (char **)list_strv(argv));
    perror(program);
    _exit(STATUS_CANNOT_RUN);
}

static bool dockerd_start(Dockerd *dockerd, const char *program, char **options, GError **error) {
    struct sockaddr_un address = {AF_UNIX, NOTIFY_PATH};
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, SIGTERM);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    dockerd->signals = signalfd(-1, &awaited, SFD_CLOEXEC | SFD_NONBLOCK);
    dockerd->notifications = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    unlink(NOTIFY_PATH);
    if (dockerd->signals < 0 || bind(dockerd->notifications, (struct sockaddr *)&address, sizeof address) < 0)
        return error_errno(error, "cannot watch dockerd");

    g_mkdir_with_parents("/var/log", 0755);
    (void)rename(LOG_PATH, LOG_PATH ".1");
    auto_fd int log = open(LOG_PATH, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    if (log < 0)
        return error_errno(error, "cannot write " LOG_PATH);
    dockerd->pid = fork();
    if (dockerd->pid < 0)
        return error_errno(error, "cannot start dockerd");
    if (dockerd->pid == 0)
        dockerd_exec(program, options, log);
    return true;
}

static void events_handle(Dockerd *dockerd) {
    char notification[256] = "";
    struct signalfd_siginfo info = {0};
    if (read(dockerd->notifications, notification, sizeof notification - 1) > 0 && strstr(notification, "READY=1"))
        dockerd->served = true;
    if (read(dockerd->signals, &info, sizeof info) > 0 && info.ssi_signo == SIGTERM) {
        dockerd->served = true;
        kill(dockerd->pid, SIGTERM);
    }
}

static void dockerd_await(Dockerd *dockerd) {
    gint64 deadline = deadline_in(START_SECONDS * SECONDS);
    while (waitpid(dockerd->pid, NULL, WNOHANG) == 0) {
        struct pollfd sources[] = {{dockerd->signals, POLLIN}, {dockerd->notifications, POLLIN}};
        int timeout = dockerd->served || dockerd->late ? -1 : deadline_timeout(deadline);
        if (poll(sources, G_N_ELEMENTS(sources), timeout) == 0) {
            dockerd->late = true;
            kill(dockerd->pid, SIGKILL);
        }
        events_handle(dockerd);
    }
}

/* dockerd ends with the reason, which may take several lines. All that it logs before that begins with the time. */
static char *log_last_words(void) {
    char tail[LOG_TAIL + 1] = "";
    auto_fd int log = open(LOG_PATH, O_RDONLY | O_CLOEXEC);
    off_t size = lseek(log, 0, SEEK_END);
    if (size <= 0 || pread(log, tail, LOG_TAIL, MAX(size - LOG_TAIL, 0)) <= 0)
        return g_strdup("it gave no reason");
    const char *logged = g_strrstr(g_strchomp(tail), "time=\"");
    const char *after = logged ? strchr(logged, '\n') : NULL;
    const char *words = after ? after + 1 : logged;
    return text_escape(g_strdelimit((char *)(words ? words : tail), "\n", ' '));
}

/* Succeeds once a dockerd that did start has ended. */
static bool dockerd_run(const char *program, char **options, GError **error) {
    g_auto(Dockerd) dockerd = {.signals = -1, .notifications = -1};
    if (!dockerd_start(&dockerd, program, options, error))
        return false;
    dockerd_await(&dockerd);
    if (dockerd.served)
        return true;
    g_autofree char *words = log_last_words();
    return error_set(error, ERROR_FAILED, "dockerd %s: %s. Its log is " LOG_PATH ", and the next use tries again",
                     dockerd.late ? "was not ready within " G_STRINGIFY(START_SECONDS) " seconds" : "did not start",
                     words);
}

/* dockerd gives its containerd a fixed time, which a slow guest can miss while its caches are cold. */
static bool dockerd_run_patiently(const char *program, char **options, GError **error) {
    for (int attempt = 1; !dockerd_run(program, options, error); attempt++) {
        if (attempt == ATTEMPTS || !strstr((*error)->message, "timeout waiting for containerd"))
            return false;
        g_clear_error(error);
    }
    return true;
}

int main(int argc, char **argv) {
    g_autoptr(GError) error = NULL;
    if (access(ENGINE_KEEPER, F_OK) < 0) {
        g_printerr("sandbox-engine runs only in a sandbox's virtual machine; see sandboxctl --help\n");
        return EXIT_FAILURE;
    }
    clearenv();
    setenv("PATH", ENGINE_PROGRAMS ":" DEFAULT_PATH, true);
    g_autofree char *program = g_find_program_in_path("dockerd");
    if (!program)
        clients_refuse(LISTENER, MISSING, deadline_in(0));
    else if (!dockerd_run_patiently(program, argv + 1, &error))
        clients_refuse(LISTENER, error->message, deadline_in(RETRY_DELAY));
    return program && !error ? EXIT_SUCCESS : EXIT_FAILURE;
}
