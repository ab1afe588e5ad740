#include "common/rules/resolve.h"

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

/* Once connected, it takes messages from the kernel alone. */
static int routes_connect(void) {
    struct sockaddr_nl kernel = {.nl_family = AF_NETLINK};
    auto_fd int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    return fd >= 0 && connect(fd, (struct sockaddr *)&kernel, sizeof kernel) == 0 ? fd_steal(&fd) : -1;
}

/* The routing table knows better than the interfaces' lists: a local route makes a whole range this machine's. */
bool address_is_own(const Address *address) {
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
        return true;
    }
    /* An error means that there is no route at all, which connecting will find out. */
    return message.header.nlmsg_type == RTM_NEWROUTE && message.route.rtm_type != RTN_UNICAST;
}
