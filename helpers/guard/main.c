/* sandbox-guard: stands between one sandbox and the folders that it shares directly. It keeps hidden files hidden, and
 * keeps what the sandbox writes from making the host's git run a program. It starts as root, and is the owner before it
 * touches a file of theirs. The daemon connects to the socket that is its stdin. */
#include "helpers/guard/duties.h"
#include "helpers/guard/mounts.h"

#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#define LISTENER STDIN_FILENO
#define SEND_PATIENCE_SECONDS 2

enum {
    POLL_SIGNALS,
    POLL_LISTENER,
    POLL_DAEMON,
    POLL_WAKE,
    POLL_SERVERS
};

static int connection = -1;
static int wake = -1; /* until the guard has begun */
static bool covers_asked;

static const struct {
    const char *type;
    bool (*handle)(Wire *request, Wire *reply, GError **error);
} handlers[] = {{"settle", duties_settle},   {"serve", duties_serve},     {"fill", duties_fill},
                {"confirm", duties_confirm}, {"release", duties_release}, {"claim", duties_claim}};

static bool request_handle(Wire *request, Wire *reply, GError **error) {
    if (wake < 0 && wire_is(request, "begin")) {
        wake = duties_begin(request, reply, error);
        return wake >= 0;
    }
    covers_asked = covers_asked && !wire_is(request, "settle");
    for (size_t i = 0; wake >= 0 && i < G_N_ELEMENTS(handlers); i++)
        if (wire_is(request, handlers[i].type))
            return handlers[i].handle(request, reply, error);
    return error_set(error, ERROR_UNSUPPORTED,
                     "this sandbox's guard cannot do '%s': stop the sandbox and start it again", request->type);
}

static void request_read(void) {
    g_autoptr(Wire) request = wire_receive(connection);
    g_autoptr(Wire) reply = g_new0(Wire, 1);
    g_autoptr(GError) error = NULL;
    bool handled = request && request_handle(request, reply, &error);
    bool open = request != NULL;
    if (request && request->serial != 0)
        open = handled ? wire_send(connection, "reply", request->serial, reply->body, &reply->fds)
                       : wire_send_error(connection, request->serial, error);
    if (!open)
        fd_close(&connection);
    /* No daemon takes over a start or a standby, so nothing is left to wait for. */
    if (wake < 0 || (!open && duties_stand_by()))
        _exit(EXIT_SUCCESS);
}

/* The commands of a sandbox that root owns are root too, and its socket's folder could be shared with them. */
static bool peer_is_daemon(pid_t pid) {
    g_autofree char *path = g_strdup_printf("/proc/%d/cgroup", pid);
    g_autoptr(GString) cgroups = file_read(AT_FDCWD, path, PATH_MAX);
    return !cgroups || !strstr(cgroups->str, "/sandbox.slice/");
}

static void daemon_accept(void) {
    auto_fd int fd = accept4(LISTENER, NULL, NULL, SOCK_CLOEXEC);
    struct timeval patience = {.tv_sec = SEND_PATIENCE_SECONDS};
    struct ucred peer;
    if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0 || peer.uid != 0 ||
        !peer_is_daemon(peer.pid) || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) < 0)
        return;
    fd_close(&connection);
    connection = fd_steal(&fd);
    covers_asked = false;
}

static void serve(int signals) {
    g_autoptr(GArray) fds = g_array_new(false, false, sizeof(struct pollfd));
    for (gint64 due_at = DEADLINE_NEVER;;) {
        struct pollfd own[] = {{signals, POLLIN}, {LISTENER, POLLIN}, {connection, POLLIN}, {wake, POLLIN}};
        g_array_append_vals(g_array_set_size(fds, 0), own, POLL_SERVERS);
        if (wake >= 0)
            mounts_prepare(fds);
        struct pollfd *ready = &g_array_index(fds, struct pollfd, 0);
        poll(ready, fds->len, deadline_timeout(due_at));

        if (ready[POLL_SIGNALS].revents)
            return;
        mounts_dispatch(ready + POLL_SERVERS, fds->len - POLL_SERVERS);
        if (ready[POLL_DAEMON].revents)
            request_read();
        else if (ready[POLL_LISTENER].revents)
            daemon_accept();
        if (wake < 0 || !(ready[POLL_WAKE].revents || ready[POLL_DAEMON].revents || deadline_passed(due_at)))
            continue;
        eventfd_read(wake, &(eventfd_t){0});
        due_at = duties_tend();
        if (duties_are_too_many()) {
            g_message("too many files have hidden names, so the sandbox ends");
            return;
        }
        if (!covers_asked && duties_want_covers())
            covers_asked = wire_send(connection, "covers", 0, NULL, NULL);
    }
}

int main(void) {
    sigset_t mask;
    int listening = 0;
    sigemptyset(&mask);
    sigaddset(&mask, SIGTERM);
    int signals = signalfd(-1, &mask, SFD_CLOEXEC);
    if (getsockopt(LISTENER, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof listening}) < 0 || !listening) {
        g_printerr("sandbox-guard is started by sandboxd; see sandboxctl --help\n");
        return EXIT_FAILURE;
    }
    /* SIGIO comes when somebody breaks one of our brief leases. */
    if (signals < 0 || sigprocmask(SIG_BLOCK, &mask, NULL) < 0 || signal(SIGPIPE, SIG_IGN) == SIG_ERR ||
        signal(SIGIO, SIG_IGN) == SIG_ERR)
        return EXIT_FAILURE;
    umask(0);
    serve(signals);
    if (wake >= 0)
        duties_end();
    /* Exit handlers may expect to inspect this process, which stopped being possible when it changed its user. */
    _exit(EXIT_SUCCESS);
}
