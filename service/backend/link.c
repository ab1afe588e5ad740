#include "service/backend/link.h"

#include <sys/pidfd.h>
#include <sys/stat.h>

#define PATIENCE (30 * SECONDS)
#define EXIT_PATIENCE (5 * SECONDS)
#define EARLY_LIMIT 4096
#define PROC_FILE_LIMIT ((size_t)1 << 20)

struct Link {
    Sandbox *sandbox;
    LinkHandler handler;
    const char *name; /* of the program, and of its socket */
    gint64 patience;
    int socket;
    bool open;
    bool listening;
    GQueue early; /* events that came before that */
    pid_t pid;
    int pidfd;
    char *cgroup;
    guint64 last_serial;
    GHashTable *replies; /* serial to Wire, or to NULL while it is awaited */
    FiberCond changed;
};

static void link_clear(void *data) {
    Link *link = data;
    fd_close(&link->socket);
    fd_close(&link->pidfd);
    g_free(link->cgroup);
    g_queue_clear_full(&link->early, (GDestroyNotify)wire_free);
    g_hash_table_unref(link->replies);
    sandbox_unref(link->sandbox);
}

Link *link_ref(Link *link) {
    return g_rc_box_acquire(link);
}

void link_unref(Link *link) {
    g_rc_box_release_full(link, link_clear);
}

void link_close(Link *link) {
    link->open = false;
    shutdown(link->socket, SHUT_RDWR);
    fiber_cond_broadcast(&link->changed);
}

bool link_is_open(const Link *link) {
    return link->open;
}

pid_t link_pid(const Link *link) {
    return link->pid;
}

/* What was read from /proc/PID is about the right process only if that is still alive afterwards. */
static bool process_is_alive(int pidfd) {
    return pidfd >= 0 && poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, 0) == 0;
}

bool link_await_exit(const Link *link) {
    return fiber_wait_fd(link->pidfd, POLLIN, link->open ? 0 : deadline_in(EXIT_PATIENCE));
}

/* The rest of the line that starts with prefix. */
static char *proc_line(pid_t pid, const char *file, const char *prefix) {
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, file);
    g_autoptr(GString) text = file_read(AT_FDCWD, path, PROC_FILE_LIMIT);
    g_auto(GStrv) lines = text ? g_strsplit(text->str, "\n", -1) : NULL;
    for (char **line = lines; line && *line; line++)
        if (g_str_has_prefix(*line, prefix))
            return g_strdup(*line + strlen(prefix));
    return NULL;
}

static bool cgroup_is_unit(const char *cgroup, const char *unit) {
    return cgroup && strrchr(cgroup, '/') && str_equal(strrchr(cgroup, '/') + 1, unit);
}

static ino_t namespace_of(pid_t pid, const char *name) {
    g_autofree char *path = g_strdup_printf("/proc/%d/ns/%s", pid, name);
    struct stat st;
    return stat(path, &st) == 0 ? st.st_ino : 0;
}

int link_open_namespace(const Link *link, const char *name) {
    g_autofree char *path = g_strdup_printf("/proc/%d/ns/%s", link->pid, name);
    auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    return process_is_alive(link->pidfd) ? fd_steal(&fd) : -1;
}

int link_open_root(const Link *link, const char *base) {
    g_autofree char *path = g_strdup_printf("/proc/%d/root%s", link->pid, base);
    auto_fd int fd = open(path, O_PATH | O_CLOEXEC);
    return process_is_alive(link->pidfd) ? fd_steal(&fd) : -1;
}

bool link_check_process(const Link *link, int pidfd, pid_t pid, uid_t uid, const char *unit) {
    g_autofree char *uids = proc_line(pid, "status", "Uid:");
    g_autofree char *expected = g_strdup_printf("\t%u\t%u\t%u\t%u", uid, uid, uid, uid);
    g_autofree char *cgroup = proc_line(pid, "cgroup", "0::");
    ino_t pid_namespace = namespace_of(pid, "pid");
    return pid != link->pid && str_equal(uids, expected) && cgroup_is_unit(cgroup, unit) && pid_namespace != 0 &&
           pid_namespace == namespace_of(link->pid, "pid") && process_is_alive(pidfd) && process_is_alive(link->pidfd);
}

char *link_cgroup_file(const Link *link, const char *name) {
    return g_strdup_printf("/sys/fs/cgroup%s/../%s/%s", link->cgroup, link->sandbox->units.work_slice, name);
}

static bool peer_check(Link *link, GError **error) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(link->socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 ||
        (link->pidfd = pidfd_open(peer.pid, 0)) < 0)
        return error_errno(error, "cannot identify init");
    link->pid = peer.pid;
    link->cgroup = proc_line(peer.pid, "cgroup", "0::");
    if (!cgroup_is_unit(link->cgroup, link->sandbox->units.service))
        return error_set(error, ERROR_FAILED, "init is not in %s; is cgroup v2 mounted?", link->sandbox->units.service);
    /* Some versions of systemd carry on when they can't make a namespace. */
    for (const char *const *name = STRV("net", "ipc", "mnt", "pid", "uts"); *name; name++) {
        ino_t inside = namespace_of(peer.pid, *name);
        if (inside == 0 || inside == namespace_of(getpid(), *name))
            return error_set(error, ERROR_UNSUPPORTED, "the sandbox got no %s namespace of its own", *name);
    }
    if (!process_is_alive(link->pidfd))
        return error_set(error, ERROR_FAILED, "init has exited");
    return true;
}

static void link_main(void *data) {
    g_autoptr(Link) link = data;
    while (link->open) {
        fiber_wait_fd(link->socket, POLLIN, DEADLINE_NEVER);
        g_autoptr(Wire) message = wire_receive(link->socket);
        if (!message && errno != EAGAIN)
            break;
        void *serial = message ? GSIZE_TO_POINTER(message->serial) : NULL;
        if (serial && g_hash_table_contains(link->replies, serial) && !g_hash_table_lookup(link->replies, serial)) {
            g_hash_table_insert(link->replies, serial, g_steal_pointer(&message));
            fiber_cond_broadcast(&link->changed);
        } else if (message && !serial) {
            /* Init doesn't wait for our greeting, and its reply to that may be behind these. */
            if (link->listening)
                link->handler(link->sandbox, link, message);
            else if (link->early.length < EARLY_LIMIT)
                g_queue_push_tail(&link->early, g_steal_pointer(&message));
        }
    }
    link_close(link);
    link->handler(link->sandbox, link, NULL);
}

static Link *link_connect(Sandbox *sandbox, const char *name, gint64 patience, LinkHandler handler, GError **error) {
    g_autofree char *path = g_build_filename(sandbox->run_folder, name, NULL);
    g_autoptr(Link) link = g_rc_box_new0(Link);
    *link = (Link){.sandbox = sandbox_ref(sandbox),
                   .handler = handler,
                   .name = name,
                   .patience = patience,
                   .open = true,
                   .pidfd = -1,
                   .replies = g_hash_table_new(NULL, NULL)};
    link->socket = wire_connect(path);
    if (link->socket >= 0)
        return g_steal_pointer(&link);
    error_format(error, errno == ENOENT || errno == ECONNREFUSED ? ERROR_NOT_FOUND : ERROR_FAILED,
                 "cannot reach %s: %s", name, strerror(errno));
    return NULL;
}

Link *link_open(Sandbox *sandbox, LinkHandler handler, GError **error) {
    g_autoptr(Link) link = link_connect(sandbox, "init", INIT_PATIENCE, handler, error);
    if (!link || !peer_check(link, error))
        return NULL;
    fiber_spawn(link_main, link_ref(link));
    return g_steal_pointer(&link);
}

Link *link_open_helper(Sandbox *sandbox, const char *name, gint64 patience, LinkHandler handler, GError **error) {
    Link *link = link_connect(sandbox, name, patience, handler, error);
    if (!link)
        return NULL;
    link_listen(link);
    fiber_spawn(link_main, link_ref(link));
    return link;
}

void link_listen(Link *link) {
    link->listening = true;
    while (link->early.length > 0) {
        g_autoptr(Wire) message = g_queue_pop_head(&link->early);
        link->handler(link->sandbox, link, message);
    }
}

static bool link_write(Link *link, const char *type, guint64 serial, GVariant *body, const Fds *fds) {
    g_autoptr(GVariant) held = body ? g_variant_ref_sink(body) : NULL;
    for (gint64 deadline = deadline_in(PATIENCE); !wire_send(link->socket, type, serial, held, fds);)
        if (errno != EAGAIN || !fiber_wait_fd(link->socket, POLLOUT, deadline))
            return false;
    return true;
}

bool link_send(Link *link, const char *type, GVariant *body, const Fds *fds) {
    return link_write(link, type, 0, body, fds);
}

Wire *link_call(Link *link, const char *type, GVariant *body, const Fds *fds, GError **error) {
    return link_call_within(link, type, body, fds, link->patience, error);
}

Wire *link_call_within(Link *link, const char *type, GVariant *body, const Fds *fds, gint64 patience, GError **error) {
    void *serial = GSIZE_TO_POINTER(++link->last_serial);
    g_hash_table_insert(link->replies, serial, NULL);
    bool waiting = link_write(link, type, GPOINTER_TO_SIZE(serial), body, fds);
    for (gint64 deadline = deadline_in(patience); waiting && link->open && !g_hash_table_lookup(link->replies, serial);)
        waiting = fiber_cond_wait(&link->changed, deadline);
    g_autoptr(Wire) reply = g_hash_table_lookup(link->replies, serial);
    g_hash_table_remove(link->replies, serial);
    if (reply)
        return wire_check(reply, error) ? g_steal_pointer(&reply) : NULL;
    /* Init undoes a half-made request when the connection ends. */
    link_close(link);
    error_format(error, ERROR_FAILED, "the sandbox's %s does not answer; see `journalctl -u 'sandbox-%s*'`", link->name,
                 link->sandbox->id);
    return NULL;
}
