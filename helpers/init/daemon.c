#include "helpers/init/daemon.h"

#include "common/system/privilege.h"
#include "helpers/init/calls.h"
#include "helpers/init/client.h"
#include "helpers/init/guard.h"
#include "helpers/init/image.h"
#include "helpers/init/loop.h"
#include "helpers/init/netns.h"
#include "helpers/init/root.h"
#include "helpers/init/screen.h"
#include "helpers/init/spare.h"

#include <malloc.h>

/* How long a daemon that doesn't read may hold up the commands' streams. It gets everything again on reconnecting. */
#define SEND_PATIENCE_SECONDS 2

static int listener = -1;
static int connection = -1;
static int blocked_log = -1;
static int lease = -1;
static bool lease_ended;
static bool confined;
static bool leaving;
/* Root, as our user namespace shows it. */
static uid_t daemon_uid;

bool daemon_listen(const char *path, GError **error) {
    listener = wire_listen(path);
    return listener >= 0 || error_errno(error, "cannot listen on %s", path);
}

bool daemon_is_connected(void) {
    return connection >= 0;
}

void daemon_refuse_commands(void) {
    leaving = true;
}

static bool sandbox_is_ready(void) {
    return confined && !guard_is_awaited() && !leaving;
}

static void daemon_disconnect(void) {
    /* No daemon takes over a start, so nothing is left for a process of root's to wait for. */
    if (connection >= 0 && (!confined || guard_is_awaited()))
        _exit(EXIT_SUCCESS);
    fd_close(&connection);
    commands_forget_daemon();
    spare_forget_daemon();
}

bool daemon_notify(const char *type, GVariant *body) {
    if (wire_send(connection, type, 0, body, NULL))
        return true;
    if (connection >= 0)
        daemon_disconnect();
    return false;
}

static bool handle_hello(Wire *request, Wire *reply, GError **error) {
    reply->body = g_variant_ref_sink(dict_new(
        "confined", value_flag(sandbox_is_ready()), "lease-ended", value_flag(lease_ended), "commands",
        commands_describe(), "last-id", value_number(commands_last_id()), "spare", value_number(spare_id()), NULL));
    return true;
}

static bool handle_mount(Wire *request, Wire *reply, GError **error) {
    root_add_mount(request->body, wire_take_fd(request, "mount"));
    return true;
}

static SyscallsKind kind_of(bool root, bool nested, bool image) {
    return (root ? SYSCALLS_ROOT : 0) | (nested ? SYSCALLS_NESTED : 0) | (image ? SYSCALLS_IMAGE : 0);
}

static bool network_prepare(GError **error) {
    return blocked_log >= 0 || (blocked_log = netns_setup(error)) >= 0 || error_prefix(error, "network: ");
}

/* What needs no plan. Confinement does whatever has not been done. */
static bool handle_prepare(Wire *request, Wire *reply, GError **error) {
    SyscallsKind kind = kind_of(dict_number(request->body, "uid") == 0, dict_flag(request->body, "nested"),
                                dict_flag(request->body, "image"));
    return network_prepare(error) && screen_open(error) && syscalls_compile(kind, error);
}

static bool confine(GVariant *request, GError **error) {
    g_autoptr(GVariant) plan = dict_child(request, "plan");
    g_autoptr(GVariant) user = dict_child(request, "user");
    g_autoptr(GVariant) extras = dict_child(request, "extras");
    const char *hostname = dict_string(request, "hostname");
    if (!hostname || sethostname(hostname, strlen(hostname)) < 0)
        return error_errno(error, "host name");
    if (!network_prepare(error) || !screen_open(error))
        return false;
    screen_begin(plan, user, dict_flag(extras, "nested"));
    bool image = dict_has(user, "block");
    SyscallsKind kind = kind_of(dict_number(user, "uid") == 0, dict_flag(extras, "nested"), image);
    auto_fd int namespace = -1;
    struct ucred peer;
    if (!root_build(plan, user, extras, &namespace, error))
        return error_prefix(error, "file system: ");
    spare_confine_begin(image ? NULL : user, kind);
    if (!privilege_drop_in(user, namespace, error))
        return error_prefix(error, "privileges: ");
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0)
        daemon_uid = peer.uid;
    root_seed_home(plan);
    int calls = -1;
    if (!syscalls_restrict(kind, &calls, error))
        return error_prefix(error, "seccomp filter: ");
    calls_listen(calls);
    if (image)
        image_write_files(plan, user);
    spare_confine_end();
    return true;
}

static bool handle_confine(Wire *request, Wire *reply, GError **error) {
    lease = wire_take_fd(request, "lease");
    if (!confine(request->body, error)) {
        /* Half confined is no state to wait in. */
        wire_send_error(connection, request->serial, *error);
        _exit(EXIT_SUCCESS);
    }
    confined = true;
    if (dict_flag(request->body, "guarded"))
        guard_expect();
    reply->body = g_variant_ref_sink(dict_new("own-mounts", root_own_mounts(), NULL));
    malloc_trim(0);
    return true;
}

static bool handle_exec(Wire *request, Wire *reply, GError **error) {
    if (!sandbox_is_ready())
        return error_set(error, ERROR_CONFLICT, "the sandbox is starting or stopping: try again");
    return command_start(request, reply, error);
}

static Command *command_requested(Wire *request, GError **error) {
    Command *command = command_find(dict_number(request->body, "id"));
    if (!command)
        error_format(error, ERROR_NOT_FOUND, "the command has ended");
    return command;
}

static bool handle_release(Wire *request, Wire *reply, GError **error) {
    Command *command = command_requested(request, error);
    if (command)
        command_release(command, dict_flag(request->body, "run"));
    return command != NULL;
}

static bool handle_acknowledge(Wire *request, Wire *reply, GError **error) {
    Command *command = command_requested(request, error);
    if (command)
        command_acknowledge(command, dict_string(request->body, "notes"));
    return command != NULL;
}

static bool handle_attach(Wire *request, Wire *reply, GError **error) {
    Command *command = command_requested(request, error);
    return command && client_attach(command, request->body, reply, error);
}

static bool handle_signal(Wire *request, Wire *reply, GError **error) {
    Command *command = command_requested(request, error);
    if (command)
        command_signal(command, (int)dict_number(request->body, "signal"));
    return command != NULL;
}

static bool handle_tell(Wire *request, Wire *reply, GError **error) {
    commands_tell(dict_string(request->body, "line"));
    return true;
}

static bool handle_inspect(Wire *request, Wire *reply, GError **error) {
    guint64 absence = commands_count_clients() > 0 ? 0 : clients_absence();
    guint64 silence = (guint64)(g_get_monotonic_time() - commands_last_output());
    reply->body =
        g_variant_ref_sink(dict_new("absence", value_number(absence), "silence", value_number(silence), NULL));
    return true;
}

static bool handle_linger(Wire *request, Wire *reply, GError **error) {
    reply->body = g_variant_ref_sink(dict_new("lingering", value_flag(commands_are_lingering()), NULL));
    return true;
}

static const struct {
    const char *type;
    bool before; /* accepted before confinement */
    bool after;
    bool (*handle)(Wire *request, Wire *reply, GError **error);
} handlers[] = {
    {"hello", true, true, handle_hello},      {"mount", true, false, handle_mount},
    {"confine", true, false, handle_confine}, {"exec", false, true, handle_exec},
    {"release", false, true, handle_release}, {"acknowledge", false, true, handle_acknowledge},
    {"attach", false, true, handle_attach},   {"signal", false, true, handle_signal},
    {"tell", false, true, handle_tell},       {"inspect", false, true, handle_inspect},
    {"prepare", true, false, handle_prepare}, {"spare", true, true, spare_start},
    {"park", true, true, spare_park},         {"guard", false, true, guard_take},
    {"linger", false, true, handle_linger},   {"screen", false, true, screen_lend},
};

static bool request_handle(Wire *request, Wire *reply, GError **error) {
    for (size_t i = 0; i < G_N_ELEMENTS(handlers); i++)
        if (wire_is(request, handlers[i].type) && (confined ? handlers[i].after : handlers[i].before))
            return handlers[i].handle(request, reply, error);
    return error_set(error, ERROR_UNSUPPORTED,
                     "this sandbox's init cannot do '%s': stop the sandbox and start it again", request->type);
}

static void request_read(void) {
    g_autoptr(Wire) request = wire_receive(connection);
    g_autoptr(Wire) reply = g_new0(Wire, 1);
    g_autoptr(GError) error = NULL;
    if (!request) {
        daemon_disconnect();
        return;
    }
    bool handled = request_handle(request, reply, &error);
    if (request->serial != 0 && !(handled ? wire_send(connection, "reply", request->serial, reply->body, &reply->fds)
                                          : wire_send_error(connection, request->serial, error)))
        daemon_disconnect();
}

static void daemon_accept(void) {
    auto_fd int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    struct ucred peer;
    socklen_t size = sizeof peer;
    struct timeval patience = {.tv_sec = SEND_PATIENCE_SECONDS};
    /* A peer outside our PID namespace has no PID here. That keeps out the commands of a sandbox that root owns,
     * even if the socket's folder were shared with them. */
    if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.uid != daemon_uid ||
        peer.pid != 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) < 0)
        return;
    daemon_disconnect();
    connection = fd_steal(&fd);
}

void daemon_prepare(void) {
    loop_want(listener, POLLIN);
    loop_want(connection, POLLIN);
    loop_want(lease, 0);
    if (connection >= 0)
        loop_want(blocked_log, POLLIN);
}

void daemon_report(void) {
    /* Not only when the loop saw it: a command may have been refused and reaped since. */
    if (connection >= 0 && blocked_log >= 0)
        netns_report_blocked(blocked_log);
    if (loop_ready(lease)) {
        fd_close(&lease);
        lease_ended = true;
        daemon_notify("lease-ended", NULL);
    }
}

void daemon_dispatch(void) {
    if (loop_ready(connection))
        request_read();
    else if (loop_ready(listener))
        daemon_accept();
}
