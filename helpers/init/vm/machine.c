#include "helpers/init/vm/machine.h"

#include "common/guest/relay.h"
#include "common/protocol/vm.h"
#include "common/spawn/loop.h"
#include "helpers/init/session/output.h"
#include "helpers/init/vm/console.h"
#include "helpers/init/vm/ports.h"
#include "helpers/init/vm/queries.h"
#include "helpers/init/vm/remote.h"
#include "helpers/init/vm/shares.h"
#include "helpers/init/vm/status.h"
#include "helpers/init/vm/watches.h"

#include <signal.h>
#include <sys/stat.h>

#define MESSAGE_LIMIT ((size_t)256 * 1024)
/* Less than the daemon waits for us. */
#define QUERY_PATIENCE (25 * SECONDS)
#define SLOW_DISK_SPEED ((guint64)30 << 20)

static GVariant *guest_settings;
static Channel *channel;
static guint64 boot_seconds;
static bool emulated;
static bool booted;
static bool shutting_down;
static bool ended;

/* The guest has another resolver than QEMU, whose loopback it doesn't share. */
static GVariant *files_for_guest(GVariant *plan) {
    g_autoptr(GPtrArray) files = dict_children(plan, "files");
    for (unsigned i = 0; i < files->len; i++) {
        if (!str_equal(dict_string(files->pdata[i], "path"), "/etc/resolv.conf"))
            continue;
        g_autoptr(GVariant) file = files->pdata[i];
        files->pdata[i] =
            g_variant_ref_sink(dict_with(file, "text", value_bytes("nameserver " VM_RESOLVER "\n"), NULL));
    }
    return dicts_pack(files);
}

void machine_expect(GVariant *confinement) {
    g_autoptr(GVariant) plan = dict_child(confinement, "plan");
    g_autoptr(GVariant) user = dict_child(confinement, "user");
    g_autoptr(GVariant) env = dict_lookup(plan, "plain-env", NULL);
    GVariant *guest_plan = dict_new("files", files_for_guest(plan), "plain-env", env, NULL);
    guest_settings = g_variant_ref_sink(
        dict_new("plan", guest_plan, "user", user, "hostname", value_text(dict_string(confinement, "hostname")), NULL));
}

bool machine_is_expected(void) {
    return guest_settings != NULL;
}

bool machine_has_booted(void) {
    return booted;
}

bool machine_has_ended(void) {
    return ended;
}

static char *cause_explain(const char *cause) {
    g_autofree char *tail = console_tail();
    return g_strconcat(cause, *tail ? ". The end of its console: " : "", tail, NULL);
}

void machine_end(const char *cause) {
    if (!channel || ended)
        return;
    ended = true;
    loop_wake_at(0);
    kill(-1, SIGKILL);
    g_autofree char *explained = cause && booted ? cause_explain(cause) : NULL;
    g_autofree char *farewell =
        explained ? g_strconcat("sandbox: the virtual machine has failed: ", explained, "\n", NULL) : NULL;
    remote_end(farewell);
    relays_cancel();
    queries_expire();
}

static bool message_handle(const char *type, guint64 id, GVariant *body) {
    bool command_ended = false;
    if (str_equal(type, "answer"))
        query_take_answer(id, body);
    else if (str_equal(type, "status"))
        status_take(body);
    else if (str_equal(type, "unwatch"))
        watches_clear();
    else if (str_equal(type, "connect"))
        return ended || ports_take_outbound(channel, id, body);
    else if (!str_equal(type, "events") || !remote_take_events(body, &command_ended))
        return false;
    if (command_ended)
        status_flush();
    return true;
}

/* The sandbox's other files must stay within its owner's reach. Nothing of the sandbox's has run in this boot. */
static void disk_set_aside(GError **error) {
    if (rename(VM_DISK, VM_DISK_DAMAGED) < 0)
        return;
    g_clear_error(error);
    error_format(error, ERROR_FAILED,
                 "the virtual machine's disk is damaged, so the next start has a fresh root. Your home and workspace "
                 "are not on it. The old disk will be ~/damaged-root-*.ext4 inside, for e2fsck or rm");
}

static void boot_finish(GVariant *answer, int *fd, Wire *reply, GError **error) {
    booted = !*error;
    if (booted)
        return;
    g_autofree char *late =
        g_strdup_printf("it took more than %" G_GUINT64_FORMAT " seconds%s", boot_seconds,
                        emulated ? "" : ", so KVM may not work on this machine (see VmAccelerator= in the policy)");
    const char *fault = channel_fault(channel);
    g_autofree char *explained = cause_explain(answer ? (*error)->message : fault ? fault : late);
    g_clear_error(error);
    error_format(error, ERROR_FAILED, "the virtual machine did not boot: %s", explained);
    if (dict_flag(answer, "damaged-disk"))
        disk_set_aside(error);
}

static bool launcher_run(const Child *child, GVariant *hardware, int socket, GError **error) {
    auto_fd int console = console_open();
    g_autofree char *text = g_variant_print(hardware, true);
    g_autoptr(GVariant) program =
        g_variant_ref_sink(dict_new("argv", value_bytes_list(STRV(VM_LAUNCHER, text)), "cwd", value_bytes("/"), NULL));
    if (console < 0 || !child_assign(child, program, &(ChildFds){{socket, console, console}, -1}))
        return error_errno(error, "cannot start the virtual machine's launcher");
    child_release(child->channel);
    return true;
}

static guint64 copy_seconds(void) {
    struct stat st = {0};
    lstat(VM_DISK, &st);
    return MIN((guint64)st.st_blocks * S_BLKSIZE / SLOW_DISK_SPEED, VM_COPY_SECONDS);
}

bool machine_boot(const Child *child, Wire *request, GError **error) {
    g_autoptr(GVariant) hardware = dict_child(request->body, "hardware");
    g_autoptr(GVariant) guest = dict_child(request->body, "guest");
    int ends[2];
    if (!guest_settings || channel)
        return error_set(error, ERROR_CONFLICT, "this sandbox has no virtual machine to boot");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return error_errno(error, "cannot open a socket");
    auto_fd int ours = ends[0];
    auto_fd int theirs = ends[1];
    if (!launcher_run(child, hardware, theirs, error))
        return false;

    channel = channel_new(fd_steal(&ours), MESSAGE_LIMIT, message_handle);
    remote_begin(channel);
    spawner = &remote_spawner;
    boot_seconds = dict_number(request->body, "seconds") + copy_seconds();
    emulated = dict_flag(hardware, "emulate");
    shares_announce(channel);
    GVariant *body = dict_with(guest_settings, "guest", guest, NULL);
    query_send(channel, request, &(Query){"boot", body, (gint64)boot_seconds * SECONDS, boot_finish, -1});
    return true;
}

void machine_catch_up(void) {
    if (!booted)
        return;
    shares_announce(channel);
    watches_announce(channel);
}

void machine_shut_down(void) {
    if (!booted)
        machine_end(NULL);
    else if (!shutting_down)
        channel_send(channel, "shut-down", 0, NULL);
    shutting_down = true;
}

static void query_pass(Wire *request) {
    const char *type = request->type + strlen("vm-");
    query_send(channel, request, &(Query){type, request->body, QUERY_PATIENCE, NULL, -1});
}

bool machine_handle(Wire *request, Wire *reply, GError **error) {
    if (!booted || ended)
        return error_set(error, ERROR_CONFLICT, "the virtual machine is starting or stopping: try again");
    if (wire_is(request, "vm-connect"))
        return ports_connect(channel, request, error);
    /* If the share then stays after all, the next command has it again. */
    if (wire_is(request, "vm-release"))
        shares_forget_announced();
    if (wire_is(request, "vm-sockets"))
        ports_list(channel, request, reply);
    else if (wire_is(request, "vm-kill-all"))
        remote_kill_all(dict_number(request->body, "id"));
    else if (wire_is(request, "vm-host-ports"))
        channel_send(channel, "host-ports", 0, request->body);
    else
        query_pass(request);
    return true;
}

void machine_prepare(void) {
    if (!channel)
        return;
    remote_prepare();
    if (ended)
        return;
    console_prepare();
    queries_prepare();
    relays_prepare();
    shares_prepare();
    status_prepare();
    watches_prepare(channel);
    channel_prepare(channel);
}

void machine_receive(void) {
    if (!channel || ended)
        return;
    console_dispatch();
    channel_dispatch(channel);
    if (channel_fault(channel)) {
        machine_end(shutting_down ? NULL : channel_fault(channel));
        return;
    }
    queries_dispatch();
    relays_dispatch();
    shares_dispatch(channel);
    status_dispatch();
    watches_dispatch(channel);
}

void machine_dispatch(void) {
    if (channel)
        remote_dispatch();
}
