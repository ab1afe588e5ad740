/* Decides each connection from the whole policy. The ruleset only saves it work: a client can also dial this port
 * directly, and a set can be wider than a rule. */
#include "common/fiber.h"
#include "common/standin.h"
#include "gateway/dial.h"
#include "gateway/gateway.h"
#include "gateway/pump.h"

#include <linux/netfilter_ipv4.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

/* IP6T_SO_ORIGINAL_DST has the same number, in a header that clashes with libc's. */
static bool destination_get(int client, Address *address, guint16 *port) {
    SocketAddress to = {0};
    socklen_t size = sizeof to;
    if (getsockname(client, &to.any, &size) < 0)
        return false;
    int level = to.any.sa_family == AF_INET ? SOL_IP : SOL_IPV6;
    size = sizeof to;
    return getsockopt(client, level, SO_ORIGINAL_DST, &to, &size) == 0 && address_from_socket(&to.any, address, port);
}

static void egress_report(Egress egress, const char *verdict, const char *reason) {
    egress.verdict = verdict;
    egress.reason = reason;
    daemon_report(&egress);
}

static GArray *name_resolve(Egress egress) {
    if (!rules_allow_name(policy.rules, egress.host, egress.port)) {
        egress_report(egress, "deny", "unlisted");
        return NULL;
    }
    g_autoptr(GArray) answers = dial_resolve(egress.host, &egress.detail);
    if (!answers || answers->len == 0) {
        egress_report(egress, "fail", "unresolved");
        return NULL;
    }
    Address first = g_array_index(answers, Address, 0);
    for (unsigned i = answers->len; i-- > 0;) {
        const Address *answer = &g_array_index(answers, Address, i);
        if (!rules_allow_answer(policy.rules, egress.host, answer, dial_is_own(answer), egress.port))
            g_array_remove_index(answers, i);
    }
    if (answers->len > 0)
        return g_steal_pointer(&answers);
    egress.address = &first;
    egress_report(egress, "deny", "private");
    return NULL;
}

static GArray *address_admit(Egress egress, const Address *address) {
    /* Loopback inside is the sandbox's own, so this was dialled at our port directly. */
    if (address_classify(address) == ADDRESS_LOOPBACK || range_contains(&policy.stand_ins, address) ||
        !rules_allow_address(policy.rules, address, dial_is_own(address), egress.port)) {
        egress_report(egress, "deny", "unlisted");
        return NULL;
    }
    return g_array_append_vals(g_array_new(false, false, sizeof(Address)), address, 1);
}

/* Closing then resets the connection, so that the peer sees a failure and not a clean end. A reset discards what
 * is unsent, so that gets a moment to go first. */
static void socket_abort(int fd) {
    int unsent = 0;
    for (int tries = 0; tries < 100 && ioctl(fd, SIOCOUTQNSD, &unsent) == 0 && unsent > 0 &&
                        !fiber_wait_fd(fd, 0, deadline_in(10 * MSEC));
         tries++)
        continue;
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
}

static void socket_tune(int fd) {
    int on = 1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
}

static bool relay_run(int client) {
    Address dialled;
    Address reached;
    Egress egress = {.protocol = "tcp"};
    if (!destination_get(client, &dialled, &egress.port))
        return false;
    g_autofree char *name = stand_in_name(policy.names, &policy.stand_ins, &dialled);
    g_autofree char *host = name ? g_strdup(name) : address_format(&dialled);
    egress.host = host;
    g_autoptr(GArray) addresses = name ? name_resolve(egress) : address_admit(egress, &dialled);
    if (!addresses)
        return false;
    auto_fd int server = dial_connect(addresses, egress.port, &reached);
    if (server < 0) {
        egress.detail = strerror(errno);
        egress_report(egress, "fail", "unreachable");
        return false;
    }
    egress.address = &reached;
    egress_report(egress, "allow", NULL);

    socket_tune(client);
    socket_tune(server);
    g_autofree char *other = NULL;
    PumpResult result = pump_run(client, server, name, &other);
    egress.detail = other;
    if (result == PUMP_MISMATCH)
        egress_report(egress, "deny", "name-mismatch");
    if (result != PUMP_DONE)
        socket_abort(server);
    return result == PUMP_DONE;
}

void relay_serve(int client) {
    if (!relay_run(client))
        socket_abort(client);
}
