#include "service/backend/namespaces/commands.h"

#include "common/protocol/vm.h"
#include "service/backend/link.h"
#include "service/backend/namespaces/cgroup.h"
#include "units/systemd.h"

#include <signal.h>
#include <sys/pidfd.h>

#define REPORT_PATIENCE (10 * SECONDS)
#define SPARE_DELAY (30 * MSEC)
/* Lets the last command's client leave first. */
#define EXIT_DELAY (1 * MSEC)
/* The spare counts as a task, so a sandbox with few of them keeps none. */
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
    const UnitLimits *limits = &sandbox->backend_state->limits;
    bool launcher = place->id == VM_SPARE_ID;
    ScopeSetup setup = {place->terminal, place->devices, limits->memory > 0 ? limits : NULL, launcher};
    for (bool again = false;; again = true) {
        if (pidfd < 0 || !link_check_process(init, pidfd, pid, place->uid, sandbox->units.service))
            return child_lost(error);
        if (units_start_scope(&sandbox->units, scope, pid, &setup, again ? error : NULL))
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
    pid_t pid = (pid_t)cgroup_read(sandbox, members, NULL);
    auto_fd int pidfd = pid > 0 ? pidfd_open(pid, 0) : -1;
    return pidfd >= 0 && link_check_process(init, pidfd, pid, sandbox->owner, scope) ? pid : child_lost(error);
}

/* uid is the one that init has now. A failure only makes the next command slower. */
static void spare_park(Sandbox *sandbox, uid_t uid, const char *const *devices) {
    BackendState *state = sandbox->backend_state;
    if (!state->init || state->spare || state->limits.tasks < SPARE_LEAST_TASKS)
        return;
    Placement place = {sandbox->last_process + 1, uid, false, devices};
    g_autoptr(Link) init = link_ref(state->init);
    auto_fd int report = -1;
    g_autoptr(Wire) reply = child_ask(init, "spare", NULL, &report, NULL);
    if (!reply)
        return;
    state->spare = place.id;
    if (child_place(sandbox, init, report, &place, NULL) == 0)
        state->spare = 0;
    link_send(init, "park", dict_new("id", value_number(state->spare), NULL), NULL);
}

void spare_park_first(Sandbox *sandbox, const BackendSetup *setup) {
    if (!setup->image)
        spare_park(sandbox, 0, setup->devices);
}

bool launcher_park(Sandbox *sandbox, GError **error) {
    g_autoptr(Link) init = init_get(sandbox, error);
    auto_fd int report = -1;
    g_autoptr(Wire) reply = init ? child_ask(init, "spare", NULL, &report, error) : NULL;
    if (!reply)
        return false;
    g_autoptr(GPtrArray) devices = g_ptr_array_ref(sandbox->record->device_numbers);
    Placement place = {VM_SPARE_ID, sandbox->owner, false, list_strv(devices)};
    if (child_place(sandbox, init, report, &place, error) == 0)
        return false;
    link_send(init, "park", dict_new("id", value_number(place.id), NULL), NULL);
    return true;
}

/* It leaves a short command the time to end first. */
static void spare_main(void *data) {
    g_autoptr(Sandbox) sandbox = data;
    if (fiber_cond_wait(&sandbox->backend_state->spare_due, deadline_in(SPARE_DELAY)))
        fiber_sleep(EXIT_DELAY);
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    sandbox->backend_state->spare_pending = false;
    g_autoptr(GPtrArray) devices = g_ptr_array_ref(sandbox->record->device_numbers);
    if (sandbox->state == STATE_RUNNING)
        spare_park(sandbox, sandbox->owner, list_strv(devices));
}

guint64 command_next_id(const Sandbox *sandbox) {
    return spare_of(sandbox) ? spare_of(sandbox) : sandbox->last_process + 1;
}

Wire *command_spawn(Sandbox *sandbox, GVariant *request, pid_t *pid, GError **error) {
    g_autoptr(Link) init = init_get(sandbox, error);
    auto_fd int report = -1;
    Wire *reply = init ? child_ask(init, "exec", request, &report, error) : NULL;
    if (!reply)
        return NULL;

    g_auto(GStrv) terminal = dict_strings(request, "terminal");
    g_autoptr(GPtrArray) devices = g_ptr_array_ref(sandbox->record->device_numbers);
    Placement place = {dict_number(request, "id"), sandbox->owner, terminal[0] != NULL, list_strv(devices)};
    sandbox->backend_state->spare = 0;
    *pid = dict_flag(reply->body, "spare") ? spare_check(sandbox, init, place.id, error)
                                           : child_place(sandbox, init, report, &place, error);
    return reply;
}

void init_send(const Sandbox *sandbox, const char *type, GVariant *body) {
    g_autoptr(GVariant) held = g_variant_ref_sink(body);
    g_autoptr(Link) init = init_get(sandbox, NULL);
    if (init)
        link_send(init, type, held, NULL);
}

Wire *init_call_within(const Sandbox *sandbox, const char *type, GVariant *body, gint64 patience, GError **error) {
    g_autoptr(GVariant) held = body ? g_variant_ref_sink(body) : NULL;
    g_autoptr(Link) init = init_get(sandbox, error);
    return init ? link_call_within(init, type, held, NULL, patience, error) : NULL;
}

Wire *init_call(const Sandbox *sandbox, const char *type, GVariant *body, GError **error) {
    return init_call_within(sandbox, type, body, INIT_PATIENCE, error);
}

void command_release(Sandbox *sandbox, guint64 id, bool run) {
    init_send(sandbox, "release", dict_new("id", value_number(id), "run", value_flag(run), NULL));
    if (!sandbox->backend_state->spare_pending)
        fiber_spawn(spare_main, sandbox_ref(sandbox));
    sandbox->backend_state->spare_pending = true;
}

Wire *command_attach(Sandbox *sandbox, guint64 id, GVariant *options, GError **error) {
    return init_call(sandbox, "attach", dict_with(options, "id", value_number(id), NULL), error);
}

void command_kill_all(Sandbox *sandbox, guint64 id) {
    g_autofree char *scope = unit_scope_name(&sandbox->units, id);
    systemd_kill(scope, SIGKILL);
}

bool command_signal(Sandbox *sandbox, guint64 id, int signal, GError **error) {
    GVariant *body = dict_new("id", value_number(id), "signal", value_number((guint64)signal), NULL);
    g_autoptr(Wire) reply = init_call(sandbox, "signal", body, error);
    if (!reply)
        return false;
    /* Init can signal only the process group. The scope also has what left that. */
    if (signal == SIGKILL)
        command_kill_all(sandbox, id);
    return true;
}

void command_acknowledge(Sandbox *sandbox, guint64 id, const char *notes) {
    init_send(sandbox, "acknowledge", dict_new("id", value_number(id), "notes", value_text(notes), NULL));
    /* Most throwaways run one command. */
    if (!sandbox_is_ephemeral(sandbox) || sandbox->last_process > 1)
        fiber_cond_broadcast(&sandbox->backend_state->spare_due);
}

void commands_tell(Sandbox *sandbox, const char *line) {
    init_send(sandbox, "tell", dict_new("line", value_text(line), NULL));
}

bool commands_linger(Sandbox *sandbox) {
    g_autoptr(Wire) reply = init_call(sandbox, "linger", NULL, NULL);
    return reply && dict_flag(reply->body, "lingering");
}

bool commands_read_activity(Sandbox *sandbox, Activity *activity) {
    g_autoptr(Wire) reply = init_call(sandbox, "inspect", NULL, NULL);
    if (!reply)
        return false;
    activity->absence = dict_number(reply->body, "absence");
    /* An init of an earlier release doesn't say. */
    activity->silence = dict_has(reply->body, "silence") ? dict_number(reply->body, "silence") : G_MAXUINT64;
    return true;
}
