#include "helpers/serve/bus.h"

#include "common/base/fiber.h"
#include "common/client/daemon.h"
#include "common/client/print.h"

/* dbus-daemon allows a connection 128. */
#define PENDING_LIMIT 100

static FiberCond progressed;
static unsigned pending;
static bool is_watched;

/* One fiber at a time waits on the connection, for all of them. */
static void bus_advance(sd_bus *bus) {
    if (is_watched) {
        fiber_cond_wait(&progressed, DEADLINE_NEVER);
        return;
    }
    int r = sd_bus_process(bus, NULL);
    if (r < 0) {
        print_message("the system bus is gone: %s", strerror(-r));
        exit(STATUS_FAILURE);
    }
    if (r == 0) {
        is_watched = true;
        fiber_wait_fd(sd_bus_get_fd(bus), POLLIN, deadline_in(10 * SECONDS));
        is_watched = false;
    }
    fiber_cond_broadcast(&progressed);
}

static int bus_await(sd_bus *bus, sd_bus_message *const *reply) {
    int r = sd_bus_flush(bus);
    while (r >= 0 && !*reply)
        bus_advance(bus);
    return r;
}

static int bus_call(sd_bus *bus, sd_bus_message *request, sd_bus_message **reply) {
    while (pending >= PENDING_LIMIT)
        fiber_cond_wait(&progressed, DEADLINE_NEVER);
    g_autoptr(sd_bus_slot) slot = NULL;
    pending++;
    int r = daemon_send(request, &slot, reply);
    if (r >= 0)
        r = bus_await(bus, reply);
    pending--;
    fiber_cond_broadcast(&progressed);
    return r;
}

void bus_share(void) {
    daemon_caller = bus_call;
}
