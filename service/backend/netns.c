#include "service/backend/netns.h"

#include "common/base/fiber.h"
#include "common/protocol/network.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <sched.h>

/* Work for a thread, which joins the namespace and ends there. */
typedef struct {
    int netns;
    NetnsFacts *facts;
    int *sockets;
    GError *error;
} Visit;

static bool visit_inspect(NetnsFacts *facts, GError **error) {
    auto_fd int probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    socklen_t size = sizeof facts->cookie;
    struct ifaddrs *interfaces = NULL;
    if (probe < 0 || getsockopt(probe, SOL_SOCKET, SO_NETNS_COOKIE, &facts->cookie, &size) < 0 ||
        getifaddrs(&interfaces) < 0)
        return error_errno(error, "cannot inspect it");
    bool isolated = true;
    /* Tunnel drivers put an interface of their own in every namespace, but it is down. */
    for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
        bool ours = g_strv_contains(STRV(NETWORK_INTERFACE, NETWORK_INTERFACE_PEER), interface->ifa_name);
        isolated = isolated && (ours || (interface->ifa_flags & IFF_LOOPBACK) || !(interface->ifa_flags & IFF_UP));
        facts->ipv6 = facts->ipv6 || (interface->ifa_addr && interface->ifa_addr->sa_family == AF_INET6);
    }
    freeifaddrs(interfaces);
    if (!isolated)
        return error_set(error, ERROR_FAILED, "it has an interface other than its own");
    return true;
}

static void visit_run(void *data) {
    Visit *visit = data;
    if (setns(visit->netns, CLONE_NEWNET) < 0)
        error_format_errno(&visit->error, "cannot enter it");
    else if (visit->facts)
        visit_inspect(visit->facts, &visit->error);
    for (int i = 0; !visit->error && visit->sockets && i < 2; i++)
        visit->sockets[i] = socket(i == 0 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

bool netns_inspect(int netns, NetnsFacts *facts, GError **error) {
    Visit visit = {.netns = netns, .facts = facts};
    *facts = (NetnsFacts){0};
    fiber_offload(visit_run, &visit);
    if (visit.error)
        return error_move(error, &visit.error);
    return true;
}

void netns_make_sockets(int netns, int sockets[2]) {
    Visit visit = {.netns = netns, .sockets = sockets};
    sockets[0] = sockets[1] = -1;
    fiber_offload(visit_run, &visit);
    g_clear_error(&visit.error);
}
