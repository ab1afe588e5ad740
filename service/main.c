/* sandboxd: owns the sandboxes' records, units and rules, and serves them on the system bus. */
#include "service/bus/gate.h"
#include "service/lifecycle.h"
#include "service/store.h"
#include "units/systemd.h"

#include <glib-unix.h>
#include <signal.h>
#include <sys/file.h>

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

/* Sandboxes keep running, and every step is safe to interrupt, so there is nothing to wind up. */
static gboolean on_terminate(void *unused) {
    g_main_loop_quit(loop);
    return G_SOURCE_CONTINUE;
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
    sandboxes_reconcile();
    if ((errno = -sd_bus_request_name(bus, BUS_NAME, 0)) > 0)
        return error_errno(error, "cannot own the name " BUS_NAME);
    bus_attach(bus);
    return true;
}

int main(int argc, char **argv) {
    g_autoptr(GError) error = NULL;
    if (argc > 1) {
        bool version = str_equal(argv[1], "--version");
        g_print("%s\n", version ? "sandboxd " VERSION : "sandboxd takes no arguments; see sandboxctl --help");
        return version ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    (void)signal(SIGPIPE, SIG_IGN);
    loop = g_main_loop_new(NULL, false);
    g_unix_signal_add(SIGTERM, on_terminate, NULL);
    if (!daemon_start(&error)) {
        g_printerr("sandboxd: %s\n", error->message);
        return EXIT_FAILURE;
    }
    g_main_loop_run(loop);
    return exit_status;
}
