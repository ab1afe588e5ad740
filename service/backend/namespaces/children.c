#include "service/backend/namespaces/children.h"

#include "service/backend/namespaces/cgroup.h"
#include "service/backend/namespaces/link.h"
#include "units/systemd.h"

#include <sys/pidfd.h>

#define REPORT_PATIENCE (10 * SECONDS)
#define SPARE_DELAY (30 * MSEC)
/* Lets the last command's client leave first. */
#define EXIT_DELAY (1 * MSEC)
#define SPARE_LEAST_TASKS 128

/* The kernel translates the sender's PID into our namespace; nothing that the sandbox says is involved. */
static pid_t report_receive(int socket) {
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(struct ucred))];
    } control = {0};
    char byte = 0;
    struct ucred sender = {0};
    struct msghdr packet = {.msg_iov = &(struct iovec){&byte, 1},
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof control};
    if (fiber_wait_fd(socket, POLLIN, deadline_in(REPORT_PATIENCE)) &&
        recvmsg(socket, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) == 1 && control.header.cmsg_type == SCM_CREDENTIALS)
        memcpy(&sender, control.space + CMSG_LEN(0), sizeof sender);
    return sender.pid;
}

/* Has init fork. */
static Wire *child_ask(Link *init, const char *type, GVariant *request, int *report, GError **error) {
    g_auto(Fds) fds = {0};
    int ends[2];
    int on = 1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        error_format_errno(error, "cannot open a socket");
        return NULL;
    }
    *report = ends[0];
    setsockopt(*report, SOL_SOCKET, SO_PASSCRED, &on, sizeof on);
    return link_call(init, type, dict_with(request, "report", fds_give(&fds, &ends[1]), NULL), &fds, error);
}

typedef struct {
    guint64 id;
    uid_t uid;
    bool terminal;
    const char *const *devices;
} Placement;

static pid_t child_lost(GError **error) {
    error_format(error, ERROR_FAILED, "the command's process was killed before it could run");
    return 0;
}

/* systemd takes a bare PID. Init keeps the child unreaped meanwhile, and the pidfd shows it to be the same process
 * before and after. */
static pid_t child_place(const Sandbox *sandbox, Link *init, int report, const Placement *place, GError **error) {
    g_autofree char *scope = unit_scope_name(&sandbox->units, place->id);
    pid_t pid = report_receive(report);
    auto_fd int pidfd = pid > 0 ? pidfd_open(pid, 0) : -1;
    for (bool again = false;; again = true) {
        if (pidfd < 0 || !link_check_process(init, pidfd, pid, place->uid, sandbox->units.service))
            return child_lost(error);
        if (units_start_scope(&sandbox->units, scope, pid, place->terminal, place->devices, again ? error : NULL))
            return link_check_process(init, pidfd, pid, place->uid, scope) ? pid : child_lost(error);
        /* The scope of a spare that was killed may still have the name. */
        if (again || !systemd_stop(scope, error))
            break;
    }
    g_prefix_error(error, "the command's scope: ");
    return 0;
}

/* The kernel says who is in the scope. */
static pid_t spare_check(const Sandbox *sandbox, const Link *init, guint64 id, GError **error) {
    g_autofree char *scope = unit_scope_name(&sandbox->units, id);
    g_autofree char *members = g_build_filename(scope, "cgroup.procs", NULL);
    pid_t pid = (pid_t)limits_read(sandbox, members, NULL);
    auto_fd int pidfd = pid > 0 ? pidfd_open(pid, 0) : -1;
    return pidfd >= 0 && link_check_process(init, pidfd, pid, sandbox->owner, scope) ? pid : child_lost(error);
}

Wire *child_obtain(Sandbox *sandbox, GVariant *request, pid_t *pid, GError **error) {
    g_auto(GStrv) terminal = dict_strings(request, "terminal");
    g_auto(GStrv) devices = dict_strings(sandbox->record, "device-numbers");
    Placement place = {dict_number(request, "id"), sandbox->owner, terminal[0] != NULL, (const char *const *)devices};
    g_autoptr(Link) init = link_ref(sandbox->init);
    auto_fd int report = -1;
    Wire *reply = child_ask(init, "exec", request, &report, error);
    if (!reply)
        return NULL;
    sandbox->spare = 0;
    *pid = dict_flag(reply->body, "spare") ? spare_check(sandbox, init, place.id, error)
                                           : child_place(sandbox, init, report, &place, error);
    return reply;
}

bool spare_fits(const UnitLimits *limits) {
    return limits->tasks >= SPARE_LEAST_TASKS;
}

void spare_park(Sandbox *sandbox, uid_t uid, const char *const *devices) {
    Placement place = {sandbox->last_process + 1, uid, false, devices};
    g_autoptr(Link) init = link_ref(sandbox->init);
    auto_fd int report = -1;
    g_autoptr(Wire) reply = child_ask(init, "spare", NULL, &report, NULL);
    if (!reply)
        return;
    sandbox->spare = place.id;
    if (child_place(sandbox, init, report, &place, NULL) == 0)
        sandbox->spare = 0;
    link_send(init, "park", dict_new("id", value_number(sandbox->spare), NULL), NULL);
}

static void spare_main(void *data) {
    g_autoptr(Sandbox) sandbox = data;
    if (fiber_cond_wait(&sandbox->spare_due, deadline_in(SPARE_DELAY)))
        fiber_sleep(EXIT_DELAY);
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    g_auto(GStrv) devices = dict_strings(sandbox->record, "device-numbers");
    UnitLimits limits = limits_of(sandbox);
    sandbox->spare_pending = false;
    if (sandbox->state == STATE_RUNNING && sandbox->init && !sandbox->spare && spare_fits(&limits))
        spare_park(sandbox, sandbox->owner, (const char *const *)devices);
}

void spare_park_soon(Sandbox *sandbox) {
    if (!sandbox->spare_pending)
        fiber_spawn(spare_main, sandbox_ref(sandbox));
    sandbox->spare_pending = true;
}

void spare_hurry(Sandbox *sandbox) {
    /* Most throwaways run one command. */
    if (!sandbox_is_ephemeral(sandbox) || sandbox->last_process > 1)
        fiber_cond_broadcast(&sandbox->spare_due);
}
