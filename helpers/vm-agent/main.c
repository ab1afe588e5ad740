/* sandbox-vm-agent: PID 1 of a virtual machine, or under gVisor. It builds the guest's root, and forks the commands
 * that init sends. The guest's root can replace it, so nothing on the host relies on it. */
#include "common/guest/relay.h"
#include "common/protocol/gvisor.h"
#include "common/protocol/wire.h"
#include "common/spawn/loop.h"
#include "common/system/sockets.h"
#include "helpers/vm-agent/agent.h"
#include "helpers/vm-agent/boot.h"
#include "helpers/vm-agent/children.h"
#include "helpers/vm-agent/commands.h"
#include "helpers/vm-agent/connector.h"
#include "helpers/vm-agent/echoes.h"
#include "helpers/vm-agent/engine.h"
#include "helpers/vm-agent/groups.h"
#include "helpers/vm-agent/gvisor.h"
#include "helpers/vm-agent/network.h"
#include "helpers/vm-agent/ports.h"
#include "helpers/vm-agent/programs.h"
#include "helpers/vm-agent/renewal.h"
#include "helpers/vm-agent/root.h"
#include "helpers/vm-agent/seccheck.h"
#include "helpers/vm-agent/shares.h"
#include "helpers/vm-agent/shutdown.h"
#include "helpers/vm-agent/traps.h"
#include "helpers/vm-agent/watches.h"
#include "helpers/vm-agent/writes.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#define STATUS_INTERVAL (500 * MSEC)
/* Lets the last command's exit reach the host first. */
#define SPARE_DELAY (2 * MSEC)
/* However busy the commands are, their streams and signals get through. */
#define NICENESS (-10)

bool in_gvisor;
Channel *host;
GVariant *owner;
dev_t shares_device;

static bool booted;
/* It is being saved: see helpers/init/vm/saving.h. */
static bool held;
static gint64 status_at = DEADLINE_NEVER;
static gint64 spare_at = DEADLINE_NEVER;

static bool guest_boot(GVariant *request, bool *damaged, GError **error) {
    g_autoptr(GVariant) plan = dict_child(request, "plan");
    owner = dict_child(request, "user");
    watches_begin();
    if (!programs_begin(in_gvisor ? &seccheck_source : &connector_source, error))
        return false;
    if (in_gvisor)
        return gvisor_boot(plan, error);
    if (!network_begin(dict_string(request, "hostname"), error) || !root_build(plan, damaged, error))
        return false;
    if (!shares_apply(error) || !ports_begin(error) || !traps_begin(error))
        return false;
    if (dict_flag(plan, "no-workspace") && !shares_alias_home(error))
        return false;
    if (!groups_begin(error))
        return false;
    writes_begin();
    setpriority(PRIO_PROCESS, 0, NICENESS);
    return true;
}

static void guest_hold(void) {
    held = true;
    if (!booted)
        return;
    programs_flush();
    groups_freeze(true);
    root_sync();
}

static void guest_thaw(void) {
    held = false;
    if (booted)
        groups_freeze(false);
}

/* A saved guest gets the same request as a new one. Its commands stay frozen until all is done. */
static bool guest_begin(GVariant *request, bool *damaged, GError **error) {
    g_autoptr(GVariant) guest = dict_child(request, "guest");
    g_autoptr(GVariant) limits = dict_child(guest, "limits");
    if (!in_gvisor && !kernel_renew(request, error))
        return false;
    if (booted ? !guest_renew(request, error) : !guest_boot(request, damaged, error))
        return false;
    if (!groups_limit(limits, error) || (dict_flag(guest, "containers") && !engine_begin(error)))
        return false;
    guest_thaw();
    booted = true;
    status_at = 0;
    return spare_ensure(error);
}

static GVariant *sockets_describe(GVariant *wanted) {
    g_autoptr(GPtrArray) sockets = sockets_find(GROUPS_FOLDER "/sandbox/*/*/cgroup.procs", wanted);
    return dicts_pack(sockets);
}

static void query_answer(const char *type, guint64 id, GVariant *body) {
    g_autoptr(GError) error = NULL;
    bool damaged = false;
    if (str_equal(type, "boot"))
        guest_begin(body, &damaged, &error);
    else if (str_equal(type, "hold"))
        guest_hold();
    else if (str_equal(type, "sync"))
        sync();
    else if (str_equal(type, "limits"))
        groups_limit(body, &error);
    else if (str_equal(type, "release"))
        share_release(dict_string(body, "path"), &error);
    else if (str_equal(type, "connect"))
        ports_connect(body, &error);
    GVariant *sockets = str_equal(type, "sockets") ? sockets_describe(body) : NULL;
    channel_send(host, "answer", id,
                 dict_new("error", value_text(error ? error->message : NULL), "busy",
                          value_flag(error_is(error, ERROR_BUSY)), "damaged-disk", value_flag(damaged), "sockets",
                          sockets, NULL));
}

static void shares_follow(GVariant *message) {
    g_autoptr(GError) error = NULL;
    shares_want(message);
    if (booted && !shares_apply(&error))
        g_printerr("%s\n", error->message);
}

static bool message_handle(const char *type, guint64 id, GVariant *body) {
    if (str_equal(type, "start"))
        status_at = MIN(status_at, deadline_in(STATUS_INTERVAL));
    if (commands_handle(type, id, body))
        return true;
    if (str_equal(type, "thaw")) {
        clock_set((gint64)dict_number(body, "time"));
        guest_thaw();
        return true;
    }
    if (str_equal(type, "shares"))
        shares_follow(body);
    else if (str_equal(type, "changed"))
        watches_raise(body);
    else if (str_equal(type, "watch"))
        watches_add(body);
    else if (str_equal(type, "host-ports"))
        ports_forward(body);
    else if (str_equal(type, "shut-down"))
        shutdown_begin();
    else
        query_answer(type, id, body);
    return true;
}

/* A guest in which nothing runs sends nothing, and never wakes. */
static void status_send(bool ended) {
    guint64 tasks = children_count();
    g_autoptr(GVariant) counters = g_variant_ref_sink(groups_describe());
    if (in_gvisor)
        gvisor_tidy(dict_number(counters, "cpu"), ended);
    channel_send(host, "status", 0,
                 dict_with(counters, "tasks", value_number(tasks), "writes", value_number(writes_count()), NULL));
    bool busy = tasks > 0 || group_tasks(SERVICES_GROUP) > 0;
    status_at = busy ? deadline_in(STATUS_INTERVAL) : DEADLINE_NEVER;
    if (tasks == 0)
        watches_clear();
}

static bool children_have_ended(int signals) {
    bool ended = false;
    for (struct signalfd_siginfo info; loop_ready(signals) && read(signals, &info, sizeof info) == sizeof info;)
        ended = true;
    return ended;
}

static void parts_prepare(void) {
    loop_wake_at(MIN(status_at, spare_at));
    commands_prepare();
    processes_prepare();
    relays_prepare();
    if (in_gvisor) {
        gvisor_prepare();
    } else {
        ports_prepare();
        traps_prepare();
    }
    programs_prepare();
    echoes_prepare();
    engine_prepare();
    shutdown_prepare();
}

static void parts_dispatch(bool children_ended) {
    if (children_ended) {
        spare_reap();
        processes_reap();
    }
    commands_read();
    processes_dispatch();
    relays_dispatch();
    echoes_dispatch();
    if (in_gvisor) {
        gvisor_dispatch();
    } else {
        ports_dispatch();
        traps_dispatch();
    }
    engine_dispatch();
    programs_dispatch();
    /* It comes first, so that the daemon knows of a limit by the exit that it caused. */
    if (children_ended || deadline_passed(status_at))
        status_send(children_ended);
    if (commands_have_events()) {
        commands_send_events();
        spare_at = deadline_in(SPARE_DELAY);
    }
    if (deadline_passed(spare_at)) {
        spare_at = DEADLINE_NEVER;
        if (!shutdown_has_begun())
            spare_ensure(NULL);
    }
    shutdown_dispatch();
}

static int signals_open(void) {
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGCHLD);
    sigprocmask(SIG_BLOCK, &mask, NULL);
    (void)signal(SIGPIPE, SIG_IGN);
    return signalfd(-1, &mask, SFD_CLOEXEC | SFD_NONBLOCK);
}

int main(void) {
    g_autoptr(GError) error = NULL;
    if (getpid() != 1) {
        g_printerr("sandbox-vm-agent runs only in a sandbox's virtual machine; see sandboxctl --help\n");
        return EXIT_FAILURE;
    }
    in_gvisor = getenv(GVISOR_USERS) != NULL;
    if (in_gvisor)
        gvisor_begin();
    int port = in_gvisor ? STDIN_FILENO : boot_begin(&error);
    if (port < 0) {
        g_printerr("%s\n", error->message);
        return EXIT_FAILURE;
    }
    auto_fd int signals = signals_open();
    host = channel_new(port, WIRE_LIMIT, message_handle);
    processes_init(&children_supplier);
    while (!channel_fault(host)) {
        if (booted && !held) {
            loop_want(signals, POLLIN);
            parts_prepare();
        }
        channel_prepare(host);
        loop_wait();
        channel_dispatch(host);
        if (booted && !held)
            parts_dispatch(children_have_ended(signals));
    }
    return EXIT_FAILURE;
}
