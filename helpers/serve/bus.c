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
static void bus_advance(BusConnection *bus) {
    if (is_watched) {
        fiber_cond_wait(&progressed, DEADLINE_NEVER);
        return;
    }
    is_watched = true;
    fiber_wait_fd(connection_fd(bus), POLLIN, deadline_in(10 * SECONDS));
    is_watched = false;
    connection_read(bus);
    fiber_cond_broadcast(&progressed);
}

static BusMessage *bus_call(BusConnection *bus, const BusCall *call, gint64 deadline) {
    while (pending >= PENDING_LIMIT)
        fiber_cond_wait(&progressed, DEADLINE_NEVER);
    pending++;
    guint32 serial = connection_send(bus, call);
    while (connection_awaits(bus, serial) && !deadline_passed(deadline))
        bus_advance(bus);
    if (connection_failure(bus)) {
        print_message("the system bus is gone: %s", connection_failure(bus));
        exit(STATUS_FAILURE);
    }
    pending--;
    fiber_cond_broadcast(&progressed);
    return connection_take(bus, serial);
}

void bus_share(void) {
    daemon_caller = bus_call;
}
