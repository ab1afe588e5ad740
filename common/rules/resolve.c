#include "common/rules/resolve.h"

#include "common/rules/rule.h"

#include <linux/netlink.h>
#include <linux/rtnetlink.h>

#define ANSWERS_LIMIT 32

GArray *name_resolve(const char *name, int *failure) {
    struct addrinfo *answers = NULL;
    if ((*failure = getaddrinfo(name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &answers)) != 0)
        return NULL;
    GArray *addresses = g_array_new(false, false, sizeof(Address));
    for (struct addrinfo *answer = answers; answer && addresses->len < ANSWERS_LIMIT; answer = answer->ai_next) {
        Address address;
        if (address_from_socket(answer->ai_addr, &address, NULL))
            g_array_append_val(addresses, address);
    }
    freeaddrinfo(answers);
    return addresses;
}

char *name_resolve_canonical(const char *name) {
    struct addrinfo *answers = NULL;
    if (getaddrinfo(name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM, .ai_flags = AI_CANONNAME}, &answers) !=
        0)
        return NULL;
    char *canonical = host_normalize(answers->ai_canonname ? answers->ai_canonname : name);
    freeaddrinfo(answers);
    return canonical;
}

/* Once connected, it takes messages from the kernel alone. */
static int routes_connect(void) {
    struct sockaddr_nl kernel = {.nl_family = AF_NETLINK};
    auto_fd int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    return fd >= 0 && connect(fd, (struct sockaddr *)&kernel, sizeof kernel) == 0 ? fd_steal(&fd) : -1;
}

typedef struct {
    guint8 type; /* RTN_UNSPEC if there is no route */
    guint32 interface;
    Address router;
} Route;

static Route route_read(const struct nlmsghdr *reply) {
    const struct rtmsg *found = NLMSG_DATA(reply);
    Route route = {.type = found->rtm_type};
    size_t left = RTM_PAYLOAD(reply);
    for (const struct rtattr *field = RTM_RTA(found); RTA_OK(field, left); field = RTA_NEXT(field, left)) {
        if (field->rta_type == RTA_OIF)
            memcpy(&route.interface, RTA_DATA(field), sizeof route.interface);
        if (field->rta_type == RTA_GATEWAY)
            memcpy(route.router.bytes, RTA_DATA(field), MIN(RTA_PAYLOAD(field), sizeof route.router.bytes));
    }
    return route;
}

/* False if the kernel can't be asked. */
static bool route_find(const Address *address, Route *route) {
    Address plain = address_unwrap(address);
    bool v4 = address_is_ipv4(&plain);
    unsigned short size = v4 ? 4 : 16;
    struct {
        struct nlmsghdr header;
        struct rtmsg route;
        struct rtattr destination;
        guint8 bytes[1024];
    } message = {
        .header = {.nlmsg_len = NLMSG_LENGTH(sizeof(struct rtmsg)) + RTA_LENGTH(size),
                   .nlmsg_type = RTM_GETROUTE,
                   .nlmsg_flags = NLM_F_REQUEST},
        .route = {.rtm_family = v4 ? AF_INET : AF_INET6, .rtm_dst_len = (guint8)(size * 8)},
        .destination = {.rta_len = RTA_LENGTH(size), .rta_type = RTA_DST},
    };
    memcpy(message.bytes, plain.bytes + (v4 ? IPV4_OFFSET : 0), size);
    /* Only the main thread asks, and the kernel replies within send(), so no reply is left for the next call. */
    static int netlink = -1;
    if (netlink < 0)
        netlink = routes_connect();
    if (netlink < 0 || send(netlink, &message, message.header.nlmsg_len, 0) < 0 ||
        recv(netlink, &message, sizeof message, MSG_DONTWAIT) < (ssize_t)NLMSG_LENGTH(sizeof(struct rtmsg))) {
        fd_close(&netlink);
        return false;
    }
    bool found = message.header.nlmsg_type == RTM_NEWROUTE && message.header.nlmsg_len <= sizeof message;
    *route = found ? route_read(&message.header) : (Route){RTN_UNSPEC};
    return true;
}

/* The routing table knows better than the interfaces' lists: a local route makes a whole range this machine's. */
bool address_is_own(const Address *address) {
    Route route;
    if (!route_find(address, &route))
        return true;
    /* If there is no route at all, connecting will find that out. */
    return route.type != RTN_UNSPEC && route.type != RTN_UNICAST;
}

bool addresses_share_route(const Address *a, const Address *b) {
    Route first;
    Route second;
    if (!route_find(a, &first) || !route_find(b, &second))
        return false;
    return first.type == RTN_UNICAST && second.type == RTN_UNICAST && first.interface == second.interface &&
           memcmp(&first.router, &second.router, sizeof first.router) == 0;
}
