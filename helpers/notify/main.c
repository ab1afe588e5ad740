/* sandbox-notify: a user's service that puts the requests of their sandboxes on the desktop. */
#include "common/client/daemon.h"
#include "helpers/notify/notices.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>

static int stops_open(void) {
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    sigprocmask(SIG_BLOCK, &stops, NULL);
    return signalfd(-1, &stops, SFD_CLOEXEC | SFD_NONBLOCK);
}

static bool watch_add(int watch, int fd) {
    return epoll_ctl(watch, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) == 0;
}

/* Returns true when it is told to stop, or the session has ended. */
static bool requests_follow(int watch, int stops, GError **error) {
    struct signalfd_siginfo stop;
    while (read(stops, &stop, sizeof stop) < 0 && desktop_process() >= 0) {
        notices_update();
        /* That may have read messages ahead, which the descriptor no longer announces. */
        if (desktop_process() == 0 && !daemon_await(watch, error))
            return false;
    }
    return true;
}

static bool serve(GError **error) {
    int session = desktop_connect(&notices_events, error);
    if (session < 0 || !daemon_subscribe(STRV("request", "answer"), error))
        return false;
    auto_fd int stops = stops_open();
    auto_fd int watch = epoll_create1(EPOLL_CLOEXEC);
    if (stops < 0 || watch < 0 || !watch_add(watch, session) || !watch_add(watch, stops))
        return error_errno(error, "cannot wait for events");
    bool stopped = requests_follow(watch, stops, error);
    /* Nobody would hear their buttons. */
    desktop_process();
    notices_withdraw();
    desktop_process();
    return stopped;
}

int main(int argc, char **argv) {
    g_autoptr(GError) error = NULL;
    if (argc > 1)
        error_format(&error, ERROR_INVALID, "it takes no arguments, and starts with the desktop; see sandboxctl(1)");
    else if (serve(&error))
        return EXIT_SUCCESS;
    g_printerr("sandbox-notify: %s\n", error->message);
    return EXIT_FAILURE;
}
