#include "helpers/init/confine/confine.h"

#include "common/protocol/vm.h"
#include "common/spawn/loop.h"
#include "common/system/privilege.h"
#include "helpers/init/confine/calls.h"
#include "helpers/init/confine/children.h"
#include "helpers/init/confine/guard.h"
#include "helpers/init/confine/image.h"
#include "helpers/init/confine/mounts.h"
#include "helpers/init/confine/netns.h"
#include "helpers/init/confine/root.h"
#include "helpers/init/confine/screen.h"
#include "helpers/init/session/daemon.h"
#include "helpers/init/vm/machine.h"

#include <malloc.h>

static int blocked_log = -1;
static bool entered;

bool confine_is_entered(void) {
    return entered;
}

bool confine_is_complete(void) {
    return entered && !guard_is_awaited() && (!machine_is_expected() || machine_has_booted());
}

static SyscallsKind kind_of(bool root, bool nested, bool image, Isolation isolation) {
    return (root ? SYSCALLS_ROOT : 0) | (nested ? SYSCALLS_NESTED : 0) | (image ? SYSCALLS_IMAGE : 0) |
           (isolation == ISOLATION_VM ? SYSCALLS_VM : 0) | (isolation == ISOLATION_GVISOR ? SYSCALLS_GVISOR : 0);
}

/* Does nothing the second time. */
static bool network_and_screen_open(GError **error) {
    if (blocked_log < 0)
        blocked_log = netns_setup(error);
    if (blocked_log < 0)
        return error_prefix(error, "network: ");
    return screen_open(error);
}

bool confine_handle_prepare(Wire *request, Wire *reply, GError **error) {
    Isolation isolation = ISOLATION_NAMESPACES;
    if (!isolation_parse(dict_string(request->body, "isolation"), &isolation, error) || !network_and_screen_open(error))
        return false;
    SyscallsKind kind = kind_of(dict_number(request->body, "uid") == 0, dict_flag(request->body, "nested"),
                                dict_flag(request->body, "image"), isolation);
    return syscalls_compile(kind, error);
}

bool confine_handle_mount(Wire *request, Wire *reply, GError **error) {
    mounts_add(request->body, wire_take_fd(request, "mount"));
    return true;
}

static bool confinement_build(GVariant *request, GError **error) {
    g_autoptr(GVariant) plan = dict_child(request, "plan");
    g_autoptr(GVariant) user = dict_child(request, "user");
    g_autoptr(GVariant) extras = dict_child(request, "extras");
    bool nested = dict_flag(extras, "nested");
    bool image = dict_has(user, "block");
    Isolation isolation = isolation_of_extras(extras);
    bool guest = isolation != ISOLATION_NAMESPACES;
    SyscallsKind kind = kind_of(dict_number(user, "uid") == 0, nested, image, isolation);
    if (dict_flag(extras, "allow-32-bit"))
        kind |= SYSCALLS_32_BIT;
    calls_expect(kind);

    const char *hostname = dict_string(request, "hostname");
    if (!hostname || sethostname(hostname, strlen(hostname)) < 0)
        return error_errno(error, "host name");
    if (!network_and_screen_open(error))
        return false;
    screen_begin(plan, user, nested, isolation);
    auto_fd int namespace = -1;
    if (!root_build(plan, user, extras, &namespace, error))
        return error_prefix(error, "file system: ");

    spare_confine_begin(image ? NULL : user, kind);
    if (!privilege_drop_in(user, namespace, error))
        return error_prefix(error, "privileges: ");
    daemon_update_uid();
    root_seed_home(plan, guest ? VM_ROOT : "");
    int calls = -1;
    if (!syscalls_restrict(kind, &calls, error))
        return error_prefix(error, "seccomp filter: ");
    calls_listen(calls);
    if (guest)
        machine_expect(request, isolation);
    else if (image)
        image_write_files(plan, user);
    spare_confine_end();
    return true;
}

bool confine_enter(Wire *request, Wire *reply, GError **error) {
    if (!confinement_build(request->body, error))
        return false;
    entered = true;
    if (dict_flag(request->body, "guarded"))
        guard_expect();
    reply->body = g_variant_ref_sink(dict_new("own-mounts", root_own_mounts(), NULL));
    malloc_trim(0);
    return true;
}

void confine_prepare(void) {
    if (daemon_is_connected())
        loop_want(blocked_log, POLLIN);
    spare_prepare();
    calls_prepare();
    guard_prepare();
    screen_want();
}

void confine_report_blocked(void) {
    /* Not only when the loop saw it: a command may have been refused and reaped since. */
    if (daemon_is_connected() && blocked_log >= 0)
        netns_report_blocked(blocked_log);
}
