/* sandboxd: owns the sandboxes' records, units and rules, and serves them on the system bus. */
#include "common/base/text.h"
#include "service/audit/programs.h"
#include "service/bus/gate.h"
#include "service/lifecycle/lifecycle.h"
#include "service/model/audit-budget.h"
#include "service/model/audit-overflow.h"
#include "service/model/audit.h"
#include "service/model/diagnostics.h"
#include "service/model/store.h"
#include "service/net/network.h"
#include "service/ops/reload.h"
#include "service/policy/policy-file.h"
#include "service/policy/policy.h"
#include "service/storage/checkpoint-care.h"
#include "service/storage/trash-care.h"
#include "units/systemd.h"

#include <glib-unix.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>

typedef struct {
    GSource source;
    sd_bus *bus;
    void *tag;
    int events;
} BusSource;

static GMainLoop *loop;
static int exit_status = EXIT_SUCCESS;

static gboolean bus_prepare(GSource *source, int *timeout) {
    BusSource *self = (BusSource *)source;
    uint64_t deadline = 0;
    int events = sd_bus_get_events(self->bus);
    if (events < 0 || sd_bus_get_timeout(self->bus, &deadline) < 0 || deadline == 0)
        return true;
    /* Each modification wakes the loop, even one that changes nothing. */
    if (events != self->events)
        g_source_modify_unix_fd(source, self->tag, (GIOCondition)events);
    self->events = events;
    g_source_set_ready_time(source, deadline == UINT64_MAX ? -1 : (gint64)deadline);
    return false;
}

static gboolean bus_dispatch(GSource *source, GSourceFunc callback, void *data) {
    BusSource *self = (BusSource *)source;
    if (sd_bus_process(self->bus, NULL) >= 0 || sd_bus_is_open(self->bus) > 0)
        return G_SOURCE_CONTINUE;
    g_message("the system bus is gone");
    exit_status = EXIT_FAILURE;
    g_main_loop_quit(loop);
    return G_SOURCE_REMOVE;
}

static void bus_attach(sd_bus *bus) {
    static GSourceFuncs funcs = {.prepare = bus_prepare, .dispatch = bus_dispatch};
    g_autoptr(GSource) source = g_source_new(&funcs, sizeof(BusSource));
    ((BusSource *)source)->bus = bus;
    ((BusSource *)source)->tag = g_source_add_unix_fd(source, sd_bus_get_fd(bus), G_IO_IN);
    g_source_attach(source, NULL);
}

/* Sandboxes keep running, and every step is safe to interrupt, so only the figures that were waiting are written. */
static void terminate_main(void *unused) {
    g_autoptr(GPtrArray) all = sandboxes_of(ANY_OWNER);
    for (unsigned i = 0; i < all->len; i++) {
        Sandbox *sandbox = all->pdata[i];
        network_flush(sandbox);
        if (sandbox->save_pending && sandbox_is_up(sandbox))
            store_save(sandbox, NULL);
    }
    for (unsigned i = 0; i < all->len; i++)
        network_flush(all->pdata[i]);
    programs_finish();
    overflow_flush();
    g_main_loop_quit(loop);
}

static void reload_main(void *unused) {
    sandboxes_await_reconciled();
    policy_reload(0, NULL);
}

static gboolean on_signal(void *handler) {
    fiber_spawn((FiberFunc)handler, NULL);
    return G_SOURCE_CONTINUE;
}

static int config_check(const char *path) {
    g_autoptr(GPtrArray) problems = list_new();
    g_autoptr(GVariant) policy = policy_read(path, problems);
    for (unsigned i = 0; i < problems->len; i++) {
        g_autofree char *shown = text_escape(problems->pdata[i]);
        (void)fprintf(stderr, "%s\n", shown);
    }
    if (policy)
        puts("The policy is valid. `systemctl reload sandboxd` puts it in force.");
    return policy ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int arguments_obey(int argc, char **argv) {
    if (argc <= 3 && str_equal(argv[1], "--check-config"))
        return config_check(argc == 3 ? argv[2] : POLICY_PATH);
    if (str_equal(argv[1], "--version"))
        puts("sandboxd " VERSION);
    else
        puts("Usage: sandboxd [--check-config [FILE] | --version]\n\nThe service is started by systemd, and used "
             "through sandboxctl.");
    return g_strv_contains(STRV("--version", "--help"), argv[1]) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static bool daemon_start(GError **error) {
    static sd_bus *bus;
    if (geteuid() != 0)
        return error_set(error, ERROR_DENIED, "it must run as root, from sandboxd.service");
    if (!store_init(error))
        return false;
    /* A second daemon would take the first one's half-made sandboxes for leftovers. */
    int state = open(STATE_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (state < 0 || flock(state, LOCK_EX | LOCK_NB) < 0)
        return error_errno(error, "another daemon is using " STATE_FOLDER);
    if ((errno = -sd_bus_open_system(&bus)) > 0)
        return error_errno(error, "cannot connect to the system bus");
    if (!systemd_init(bus, error) || !gate_serve(bus, error))
        return false;
    audit_budgets_load();
    g_autoptr(GError) broken = NULL;
    if (!policy_load(&broken))
        audit_user(0, EVENT_POLICY, dict_new("reason", value_text(broken->message), NULL), "%s", broken->message);
    trash_load();
    sandboxes_reconcile();
    programs_init();
    checkpoint_care_start();
    trash_care_wake();
    if ((errno = -sd_bus_request_name(bus, BUS_NAME, 0)) > 0)
        return error_errno(error, "cannot own the name " BUS_NAME);
    bus_attach(bus);
    return true;
}

int main(int argc, char **argv) {
    g_autoptr(GError) error = NULL;
    if (argc > 1)
        return arguments_obey(argc, argv);
    (void)signal(SIGPIPE, SIG_IGN);
    /* Callers' environments pass through here, keys and all. */
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    diagnostics_limit();
    loop = g_main_loop_new(NULL, false);
    g_unix_signal_add(SIGTERM, on_signal, (void *)terminate_main);
    g_unix_signal_add(SIGHUP, on_signal, (void *)reload_main);
    if (!daemon_start(&error)) {
        g_printerr("sandboxd: %s\n", error->message);
        return EXIT_FAILURE;
    }
    g_main_loop_run(loop);
    return exit_status;
}
