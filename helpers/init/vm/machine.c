#include "helpers/init/vm/machine.h"

#include "common/base/text.h"
#include "common/guest/relay.h"
#include "common/protocol/memory.h"
#include "common/protocol/vm.h"
#include "common/spawn/loop.h"
#include "helpers/init/session/daemon.h"
#include "helpers/init/session/output.h"
#include "helpers/init/session/saved.h"
#include "helpers/init/vm/backlog.h"
#include "helpers/init/vm/console.h"
#include "helpers/init/vm/gofer.h"
#include "helpers/init/vm/launcher.h"
#include "helpers/init/vm/ports.h"
#include "helpers/init/vm/queries.h"
#include "helpers/init/vm/remote.h"
#include "helpers/init/vm/saving.h"
#include "helpers/init/vm/shares.h"
#include "helpers/init/vm/status.h"
#include "helpers/init/vm/watches.h"

#include <signal.h>
#include <sys/random.h>
#include <sys/stat.h>

#define MESSAGE_LIMIT ((size_t)256 * 1024)
/* Less than the daemon waits for us. */
#define QUERY_PATIENCE (25 * SECONDS)
#define SLOW_DISK_SPEED ((guint64)30 << 20)
#define TEXT_LIMIT 400
#define SEED_SIZE 64

static GVariant *guest_settings;
static Isolation wall;
static Channel *channel;
static struct {
    guint64 seconds; /* that it has to be ready */
    gint64 deadline;
    bool emulated;
    bool new_disk;
    bool answered;
    bool awaits_boot;
    int session; /* a saved machine's part, until the boot; otherwise -1 */
    bool stale;  /* that one has files of the system in its caches that have changed */
} launch = {.session = -1};
static bool booted;
static bool shutting_down;
static bool ended;

/* The guest has another resolver than QEMU, whose loopback it doesn't share. */
static GVariant *files_for_guest(GVariant *plan) {
    g_autoptr(GPtrArray) files = dict_children(plan, "files");
    for (unsigned i = 0; wall == ISOLATION_VM && i < files->len; i++) {
        if (!str_equal(dict_string(files->pdata[i], "path"), "/etc/resolv.conf"))
            continue;
        g_autoptr(GVariant) file = files->pdata[i];
        files->pdata[i] =
            g_variant_ref_sink(dict_with(file, "text", value_bytes("nameserver " VM_RESOLVER "\n"), NULL));
    }
    return dicts_pack(files);
}

void machine_expect(GVariant *confinement, Isolation isolation) {
    wall = isolation;
    g_autoptr(GVariant) plan = dict_child(confinement, "plan");
    g_autoptr(GVariant) user = dict_child(confinement, "user");
    g_autoptr(GVariant) env = dict_lookup(plan, "plain-env", NULL);
    GVariant *guest_plan = dict_new("files", files_for_guest(plan), "plain-env", env, "no-workspace",
                                    value_flag(dict_flag(plan, "no-workspace")), NULL);
    guest_settings = g_variant_ref_sink(
        dict_new("plan", guest_plan, "user", user, "hostname", value_text(dict_string(confinement, "hostname")), NULL));
}

Isolation machine_isolation(void) {
    return wall;
}

static const char *noun(void) {
    return wall == ISOLATION_VM ? "the virtual machine" : "gVisor";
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

bool machine_owes_explanation(void) {
    return ended && launch.awaits_boot;
}

/* Why the machine is of no more use; NULL while it is. */
static const char *fault(void) {
    if (channel_fault(channel))
        return channel_fault(channel);
    return launcher_has_exited() ? "it has exited" : NULL;
}

static char *cause_explain(const char *cause) {
    g_autofree char *tail = console_tail();
    return g_strconcat(cause, *tail ? ". The end of its console: " : "", tail, NULL);
}

void machine_end(const char *cause) {
    if (!channel || ended)
        return;
    ended = true;
    launch.awaits_boot = launch.awaits_boot && cause;
    loop_wake_at(0);
    kill(-1, SIGKILL);
    g_autofree char *explained = cause && booted ? cause_explain(cause) : NULL;
    g_autofree char *farewell =
        explained ? g_strconcat("sandbox: ", noun(), " has failed: ", explained, "\n", NULL) : NULL;
    remote_end(farewell);
    relays_cancel();
    queries_expire();
    launcher_expire();
}

static void unwatch(void) {
    watches_clear();
    gofer_forget();
}

static bool message_handle(const char *type, guint64 id, GVariant *body) {
    bool command_ended = false;
    if (str_equal(type, "answer"))
        query_take_answer(id, body);
    else if (str_equal(type, "status"))
        status_take(body);
    else if (str_equal(type, "unwatch"))
        unwatch();
    else if (str_equal(type, "programs"))
        return backlog_take(body);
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
    if (!*error) {
        booted = wall == ISOLATION_VM || gofer_find(error);
        return;
    }
    g_autofree char *late =
        g_strdup_printf("it took more than %" G_GUINT64_FORMAT " seconds%s", launch.seconds,
                        launch.emulated || wall != ISOLATION_VM
                            ? ""
                            : ", so KVM may not work on this machine (see VmAccelerator= in the policy)");
    const char *silence = fault() ? fault() : late;
    g_autofree char *explained = cause_explain(answer ? (*error)->message : silence);
    g_clear_error(error);
    error_format(error, ERROR_FAILED, "%s did not boot: %s", noun(), explained);
    if (dict_flag(answer, "damaged-disk"))
        disk_set_aside(error);
}

static guint64 copy_seconds(int ram) {
    struct stat disk = {0};
    struct stat memory = {0};
    lstat(VM_DISK, &disk);
    fstat(ram, &memory);
    return MIN((guint64)(disk.st_blocks + memory.st_blocks) * S_BLKSIZE / SLOW_DISK_SPEED, VM_COPY_SECONDS);
}

static GVariant *launcher_text(const Wire *answer, const char *key) {
    g_autofree char *text = g_strndup(dict_string(answer->body, key), TEXT_LIMIT);
    return text ? g_variant_new_take_string(text_escape(text)) : NULL;
}

static void launch_finish(Wire *answer, Wire *reply, GError **error) {
    launch.answered = true;
    if (!answer) {
        g_autofree char *explained = cause_explain((*error)->message);
        ErrorCode code = (ErrorCode)(*error)->code;
        g_clear_error(error);
        error_format(error, code, "%s", explained);
        if (launch.session < 0)
            g_prefix_error(error, "%s did not boot: ", noun());
        return;
    }
    launch.awaits_boot = true;
    launch.stale = dict_flag(answer->body, "stale");
    reply->body =
        g_variant_ref_sink(dict_new("obstacle", launcher_text(answer, "obstacle"), "changed",
                                    launcher_text(answer, "changed"), "new-disk", value_flag(launch.new_disk), NULL));
}

bool machine_launch(const Child *child, Wire *request, GError **error) {
    g_autoptr(GVariant) hardware = dict_child(request->body, "hardware");
    g_autoptr(GVariant) terms = dict_lookup(request->body, "terms", NULL);
    int ends[2];
    if (!guest_settings || channel)
        return error_set(error, ERROR_CONFLICT, "this sandbox has no virtual machine to boot");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return error_errno(error, "cannot open a socket");
    auto_fd int ours = ends[0];
    auto_fd int theirs = ends[1];
    if (!launcher_run(child, error))
        return false;
    channel = channel_new(fd_steal(&ours), MESSAGE_LIMIT, message_handle);
    remote_begin(channel);
    backlog_begin();
    spawner = &remote_spawner;

    g_auto(Fds) fds = {0};
    launch.session = wire_take_fd(request, "session");
    launch.new_disk = access(VM_DISK, F_OK) < 0;
    launch.emulated = dict_flag(hardware, "emulate");
    g_autoptr(GVariant) parts = g_variant_ref_sink(memory_parts_pass(&request->fds, request->body, &fds));
    /* A saved machine's RAM is the first of its parts. */
    launch.seconds = dict_number(request->body, "seconds") + copy_seconds(launch.session >= 0 ? fds.fd[0] : -1);
    launch.deadline = deadline_in((gint64)launch.seconds * SECONDS);
    GVariant *body = dict_with(parts, "isolation", value_text(ISOLATION_NAMES[wall]), "hardware", hardware, "terms",
                               terms, "channel", fds_give(&fds, &theirs), NULL);
    launcher_ask(request, "start", body, &fds, (gint64)launch.seconds * SECONDS, launch_finish);
    return true;
}

static gint64 boot_patience(void) {
    return launch.deadline - g_get_monotonic_time();
}

bool machine_handle_boot(Wire *request, Wire *reply, GError **error) {
    g_autoptr(GVariant) guest = dict_child(request->body, "guest");
    auto_fd int session = fd_steal(&launch.session);
    guint8 seed[SEED_SIZE];
    launch.awaits_boot = false;
    if (!channel || booted)
        return error_set(error, ERROR_CONFLICT, "this sandbox has no virtual machine to boot");
    if (getrandom(seed, sizeof seed, 0) != sizeof seed)
        return error_errno(error, "cannot draw random numbers");
    if (session >= 0 && !saving_restore(channel, session, error))
        return false;
    if (session >= 0)
        launcher_continue();
    shares_announce(channel);
    GVariant *body = dict_with(guest_settings, "guest", guest, "seed", value_blob((Bytes){seed, sizeof seed}), "time",
                               value_number((guint64)g_get_real_time()), "stale", value_flag(launch.stale), NULL);
    query_send(channel, request, &(Query){"boot", body, boot_patience(), boot_finish, -1});
    if (ended)
        queries_expire();
    return true;
}

bool machine_handle_saving(Wire *request, Wire *reply, GError **error) {
    if (!channel || ended || shutting_down)
        return error_set(error, ERROR_CONFLICT, "%s is stopping", noun());
    if (wire_is(request, "vm-continue")) {
        saving_continue(channel);
        /* The time that the pool's copy took is not the guest's. */
        launch.deadline = deadline_in((gint64)launch.seconds * SECONDS);
        return true;
    }
    if (channel_is_held(channel) == wire_is(request, "vm-hold"))
        return error_set(error, ERROR_CONFLICT, "'%s' is out of turn", request->type);
    if (wire_is(request, "vm-hold")) {
        saving_hold(channel, request, booted ? QUERY_PATIENCE : boot_patience());
    } else if (wire_is(request, "vm-save")) {
        saving_save(request);
    } else {
        session_leave();
        machine_end(NULL);
    }
    return true;
}

void machine_catch_up(void) {
    if (!booted)
        return;
    shares_announce(channel);
    watches_announce(channel);
}

/* One that is held may have been saved for good, and then must not touch its disk again. */
void machine_shut_down(void) {
    if (!booted || channel_is_held(channel))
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
        return error_set(error, ERROR_CONFLICT, "%s is starting or stopping: try again", noun());
    /* A guest that is held has written everything out. */
    if (wire_is(request, "vm-sync") && channel_is_held(channel))
        return true;
    if (wire_is(request, "vm-connect"))
        return ports_connect(channel, request, error);
    /* If the share then stays after all, the next command has it again. */
    if (wire_is(request, "vm-release")) {
        shares_forget_announced();
        gofer_forget();
    }
    if (wire_is(request, "vm-sockets"))
        ports_list(channel, request, reply);
    else if (wire_is(request, "vm-kill-all"))
        remote_kill_all(dict_number(request->body, "id"));
    else if (wire_is(request, "vm-shut-down"))
        machine_shut_down();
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
    if (daemon_is_connected())
        loop_wake_at(backlog_due());
    if (ended)
        return;
    console_prepare();
    launcher_prepare();
    queries_prepare();
    relays_prepare();
    gofer_prepare();
    shares_prepare();
    status_prepare();
    watches_prepare(channel);
    channel_prepare(channel);
}

void machine_receive(void) {
    if (!channel || ended)
        return;
    console_dispatch();
    launcher_dispatch();
    channel_dispatch(channel);
    /* A launcher whose start fails closes the channel first, and says why after that. */
    if (fault() && (launch.answered || launcher_has_exited())) {
        machine_end(shutting_down ? NULL : fault());
        return;
    }
    queries_dispatch();
    relays_dispatch();
    gofer_dispatch(channel);
    shares_dispatch(channel);
    status_dispatch();
    watches_dispatch(channel);
}

/* All of them go before the session reports an exit, and before a save or the end could lose them. */
static void programs_forward(void) {
    static guint64 exits_covered;
    bool all = exits_covered != remote_count_exits() || ended || shutting_down || channel_is_held(channel);
    while (daemon_is_connected() && backlog_due() != DEADLINE_NEVER && (all || deadline_passed(backlog_due())))
        if (daemon_notify("programs", backlog_peek()))
            backlog_sent();
    if (backlog_due() == DEADLINE_NEVER)
        exits_covered = remote_count_exits();
}

void machine_dispatch(void) {
    if (!channel)
        return;
    remote_dispatch();
    programs_forward();
}
