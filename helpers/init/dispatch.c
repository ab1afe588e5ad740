#include "helpers/init/dispatch.h"

#include "common/protocol/vm.h"
#include "helpers/init/confine/children.h"
#include "helpers/init/confine/confine.h"
#include "helpers/init/confine/guard.h"
#include "helpers/init/confine/screen.h"
#include "helpers/init/session/command.h"
#include "helpers/init/session/daemon.h"
#include "helpers/init/session/lease.h"
#include "helpers/init/session/requests.h"
#include "helpers/init/vm/gofer.h"
#include "helpers/init/vm/machine.h"
#include "helpers/init/vm/status.h"

typedef enum {
    UNCONFINED = 1,
    CONFINED = 2,
    ALWAYS = UNCONFINED | CONFINED,
} Phases;

static bool leaving;

void dispatch_refuse_commands(void) {
    leaving = true;
}

static bool sandbox_is_ready(void) {
    return confine_is_complete() && !leaving;
}

static bool handle_hello(Wire *request, Wire *reply, GError **error) {
    g_autoptr(GVariant) session = g_variant_ref_sink(session_describe());
    reply->body = g_variant_ref_sink(dict_with(session, "confined", value_flag(sandbox_is_ready()), "spare",
                                               value_number(spare_id()), "guest",
                                               machine_is_expected() ? status_describe() : NULL, NULL));
    return true;
}

static bool handle_confine(Wire *request, Wire *reply, GError **error) {
    lease_watch(wire_take_fd(request, "lease"));
    if (!confine_enter(request, reply, error))
        daemon_fail_and_exit(request, *error);
    return true;
}

static bool handle_exec(Wire *request, Wire *reply, GError **error) {
    if (!sandbox_is_ready())
        return error_set(error, ERROR_CONFLICT, "the sandbox is starting or stopping: try again");
    machine_catch_up();
    children_begin_exec(request);
    bool started = command_start(request->body, reply, error);
    bool got_spare = children_end_exec();
    if (!started)
        return false;
    g_autoptr(GVariant) streams = reply->body;
    reply->body = g_variant_ref_sink(dict_with(streams, "spare", value_flag(got_spare), NULL));
    return true;
}

/* The file servers can reach the shares at once, so any guard must be in place. */
static bool handle_launch(Wire *request, Wire *reply, GError **error) {
    Child child;
    if (guard_is_awaited() || !spare_take(VM_SPARE_ID, &child))
        return error_set(error, ERROR_CONFLICT, "the sandbox is not ready for its virtual machine");
    bool launched = machine_launch(&child, request, error);
    fd_close(&child.channel);
    return launched;
}

static const struct {
    const char *type;
    Phases accepted;
    RequestHandler handle;
} handlers[] = {
    {"hello", ALWAYS, handle_hello},
    {"prepare", UNCONFINED, confine_handle_prepare},
    {"mount", UNCONFINED, confine_handle_mount},
    {"confine", UNCONFINED, handle_confine},
    {"guard", CONFINED, guard_take},
    {"screen", CONFINED, screen_lend},
    {"spare", ALWAYS, spare_start},
    {"park", ALWAYS, spare_park},
    {"exec", CONFINED, handle_exec},
    {"release", CONFINED, session_handle_release},
    {"acknowledge", CONFINED, session_handle_acknowledge},
    {"attach", CONFINED, session_handle_attach},
    {"signal", CONFINED, session_handle_signal},
    {"tell", CONFINED, session_handle_tell},
    {"inspect", CONFINED, session_handle_inspect},
    {"linger", CONFINED, session_handle_linger},
    {"gofer-root", CONFINED, gofer_handle_root},
    {"vm-launch", CONFINED, handle_launch},
    {"vm-boot", CONFINED, machine_handle_boot},
    {"vm-hold", CONFINED, machine_handle_saving},
    {"vm-save", CONFINED, machine_handle_saving},
    {"vm-continue", CONFINED, machine_handle_saving},
    {"vm-leave", CONFINED, machine_handle_saving},
    {"vm-connect", CONFINED, machine_handle},
    {"vm-host-ports", CONFINED, machine_handle},
    {"vm-kill-all", CONFINED, machine_handle},
    {"vm-limits", CONFINED, machine_handle},
    {"vm-release", CONFINED, machine_handle},
    {"vm-shut-down", CONFINED, machine_handle},
    {"vm-sockets", CONFINED, machine_handle},
    {"vm-sync", CONFINED, machine_handle},
};

static bool request_handle(Wire *request, Wire *reply, GError **error) {
    Phases phase = confine_is_entered() ? CONFINED : UNCONFINED;
    for (size_t i = 0; i < G_N_ELEMENTS(handlers); i++)
        if (wire_is(request, handlers[i].type) && (handlers[i].accepted & phase))
            return handlers[i].handle(request, reply, error);
    return error_set(error, ERROR_UNSUPPORTED,
                     "this sandbox's init cannot do '%s': stop the sandbox and start it again", request->type);
}

static void disconnect_handle(void) {
    /* No daemon takes over a start, so nothing is left for a process of root's to wait for. */
    if (!confine_is_complete())
        _exit(EXIT_SUCCESS);
    commands_forget_daemon();
    spare_forget_daemon();
}

bool dispatch_begin(const char *socket_path, GError **error) {
    return daemon_listen(socket_path, request_handle, disconnect_handle, error);
}
