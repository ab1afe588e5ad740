#include "service/net/activation.h"

#include "common/protocol/wire.h"
#include "common/system/loopback.h"
#include "service/backend/backend.h"
#include "service/net/ports.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

/* Each takes up to four of the daemon's descriptors. */
#define PORTS_PER_USER 256
#define REFUSAL_DELAY (10 * MSEC)
#define FAILURE_DELAY (2 * SECONDS)

typedef struct {
    guint16 port;
    guint16 host_port;
    int fds[2];
} HeldPort;

struct Activation {
    Sandbox *sandbox;
    void (*start)(Sandbox *sandbox);
    GVariant *wishes;
    GArray *ports; /* of HeldPort */
    int epoll;     /* of their listeners, which activation_end() closes while the fiber waits */
    int ended;     /* an eventfd, which wakes the fiber */
    int visitor;
    guint16 visited; /* the port inside that the visitor wants */
};

static void held_port_clear(void *data) {
    HeldPort *held = data;
    fd_close(&held->fds[0]);
    fd_close(&held->fds[1]);
}

static HeldPort *port_at(const Activation *activation, unsigned index) {
    return &g_array_index(activation->ports, HeldPort, index);
}

static bool activation_is_current(const Activation *activation) {
    return activation->sandbox->activation == activation;
}

void activation_end(Sandbox *sandbox) {
    Activation *activation = g_steal_pointer(&sandbox->activation);
    if (!activation)
        return;
    g_array_set_size(activation->ports, 0);
    fd_close(&activation->visitor);
    eventfd_write(activation->ended, 1);
}

/* Whether a connection of the owner's has come. */
static bool visitor_await(Activation *activation) {
    struct pollfd fds[] = {{activation->epoll, POLLIN}, {activation->ended, POLLIN}};
    struct epoll_event event;
    fiber_poll(fds, G_N_ELEMENTS(fds), DEADLINE_NEVER);
    if (!activation_is_current(activation) || epoll_wait(activation->epoll, &event, 1, 0) != 1)
        return false;
    const HeldPort *held = port_at(activation, event.data.u32 / 2);
    auto_fd int client = accept4(held->fds[event.data.u32 % 2], NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    uid_t uid = 0;
    if (client < 0 || !loopback_find_peer(client, &uid) || uid != activation->sandbox->owner)
        return false;
    activation->visitor = fd_steal(&client);
    activation->visited = held->port;
    return true;
}

static void activation_main(void *data) {
    g_autofree Activation *activation = data;
    g_autoptr(Sandbox) sandbox = activation->sandbox;
    while (activation_is_current(activation)) {
        bool visited = visitor_await(activation);
        if (visited)
            activation->start(sandbox);
        /* The gateway has the visitor by now, unless the start has failed. */
        fd_close(&activation->visitor);
        fiber_wait_fd(activation->ended, POLLIN, deadline_in(visited ? FAILURE_DELAY : REFUSAL_DELAY));
    }
    g_array_unref(activation->ports);
    g_variant_unref(activation->wishes);
    close(activation->epoll);
    close(activation->ended);
}

static unsigned ports_count_held(uid_t owner) {
    g_autoptr(GPtrArray) all = sandboxes_of(owner);
    unsigned count = 0;
    for (unsigned i = 0; i < all->len; i++) {
        const Activation *activation = ((const Sandbox *)all->pdata[i])->activation;
        count += activation ? activation->ports->len : 0;
    }
    return count;
}

/* A port that is taken is left out. So is a privileged one, since the daemon's unit lacks CAP_NET_BIND_SERVICE. */
static GArray *ports_bind(const Sandbox *sandbox, GVariant *wishes) {
    g_autoptr(GPtrArray) rows = dicts_unpack(wishes);
    GArray *ports = g_array_new(false, false, sizeof(HeldPort));
    g_array_set_clear_func(ports, held_port_clear);
    unsigned others = ports_count_held(sandbox->owner);
    for (unsigned i = 0; i < rows->len && others + ports->len < PORTS_PER_USER; i++) {
        guint64 chosen = dict_number(rows->pdata[i], "host-port");
        HeldPort held = {(guint16)dict_number(rows->pdata[i], "port"),
                         (guint16)(chosen ? chosen : dict_number(rows->pdata[i], "last"))};
        if (held.host_port != 0 && loopback_listen(&held.host_port, held.fds))
            g_array_append_val(ports, held);
    }
    return ports;
}

/* Each event names its listener by its place among them all. */
static int ports_watch(const GArray *ports) {
    auto_fd int epoll = epoll_create1(EPOLL_CLOEXEC);
    for (unsigned i = 0; i < 2 * ports->len; i++) {
        int listener = g_array_index(ports, HeldPort, i / 2).fds[i % 2];
        struct epoll_event event = {.events = EPOLLIN, .data.u32 = i};
        if (listener >= 0 && epoll_ctl(epoll, EPOLL_CTL_ADD, listener, &event) < 0)
            return -1;
    }
    return fd_steal(&epoll);
}

/* Whether anything could answer a visitor after a start. */
static bool sandbox_would_serve(const Sandbox *sandbox) {
    const Plan *plan = sandbox->record->plan;
    if (!sandbox_is_at_rest(sandbox) || sandbox_is_ephemeral(sandbox))
        return false;
    return plan->services->len > 0 || plan->on_start->len > 0 ||
           (sandbox_is_suspended(sandbox) && sandbox_has_processes(sandbox));
}

void activation_sync(Sandbox *sandbox, void (*start)(Sandbox *sandbox)) {
    /* It runs or is starting, so its gateway has the ports, or is about to take them. */
    if (sandbox->network)
        return;
    g_autoptr(GVariant) wishes = sandbox_would_serve(sandbox) ? g_variant_ref_sink(ports_wanted(sandbox)) : NULL;
    if (wishes && sandbox->activation && g_variant_equal(wishes, sandbox->activation->wishes))
        return;
    activation_end(sandbox);
    auto_fd int ended = wishes && g_variant_n_children(wishes) > 0 ? eventfd(0, EFD_CLOEXEC) : -1;
    g_autoptr(GArray) ports = ended >= 0 ? ports_bind(sandbox, wishes) : NULL;
    int epoll = ports && ports->len > 0 ? ports_watch(ports) : -1;
    if (epoll < 0)
        return;
    sandbox->activation = g_new(Activation, 1);
    *sandbox->activation = (Activation){
        sandbox_ref(sandbox), start, g_steal_pointer(&wishes), g_steal_pointer(&ports), epoll, fd_steal(&ended), -1};
    fiber_spawn(activation_main, sandbox->activation);
}

guint16 activation_host_port(const Sandbox *sandbox, guint64 port) {
    for (unsigned i = 0; sandbox->activation && i < sandbox->activation->ports->len; i++)
        if (port_at(sandbox->activation, i)->port == port)
            return port_at(sandbox->activation, i)->host_port;
    return 0;
}

void activation_send_listeners(const Sandbox *sandbox, int gateway) {
    for (unsigned i = 0; sandbox->activation && i < sandbox->activation->ports->len; i++) {
        const HeldPort *held = port_at(sandbox->activation, i);
        g_auto(Fds) fds = {0};
        GVariant *body = dict_new("host-port", value_number(held->host_port), LOOPBACKS[0],
                                  fds_copy(&fds, held->fds[0]), LOOPBACKS[1], fds_copy(&fds, held->fds[1]), NULL);
        wire_send(gateway, "listeners", 0, body, &fds);
    }
}

void activation_hand_over(Sandbox *sandbox, int gateway) {
    Activation *activation = sandbox->activation;
    g_auto(Fds) fds = {0};
    if (activation && activation->visitor >= 0) {
        GVariant *client = fds_give(&fds, &activation->visitor);
        wire_send(gateway, "visitor", 0, dict_new("client", client, "port", value_number(activation->visited), NULL),
                  &fds);
    }
    activation_end(sandbox);
}
