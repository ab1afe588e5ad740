#include "gateway/dial.h"

#include "common/fiber.h"

#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <netdb.h>

#define ANSWERS_LIMIT 32
#define RESOLVERS_LIMIT 32
/* As RFC 8305 has it: a slow address gets a head start, and then the next one races it. */
#define HEAD_START (250 * MSEC)
#define RACERS 4
#define CONNECT_PATIENCE (30 * SECONDS)

typedef struct {
    const char *name;
    struct addrinfo *answers;
    int result;
} Lookup;

static void lookup_run(void *data) {
    Lookup *lookup = data;
    lookup->result = getaddrinfo(lookup->name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &lookup->answers);
}

GArray *dial_resolve(const char *name, const char **why) {
    static unsigned resolvers;
    static FiberCond resolver_done;
    Lookup lookup = {.name = name};
    /* NOLINTNEXTLINE(bugprone-infinite-loop): other fibers change it during the wait */
    while (resolvers >= RESOLVERS_LIMIT)
        fiber_cond_wait(&resolver_done, DEADLINE_NEVER);
    resolvers++;
    fiber_offload(lookup_run, &lookup);
    resolvers--;
    fiber_cond_broadcast(&resolver_done);
    if (lookup.result != 0) {
        *why = gai_strerror(lookup.result);
        return NULL;
    }
    GArray *addresses = g_array_new(false, false, sizeof(Address));
    for (struct addrinfo *answer = lookup.answers; answer && addresses->len < ANSWERS_LIMIT; answer = answer->ai_next) {
        Address address;
        if (address_from_socket(answer->ai_addr, &address, NULL))
            g_array_append_val(addresses, address);
    }
    freeaddrinfo(lookup.answers);
    return addresses;
}

/* The routing table knows better than the interfaces' lists: a local route makes a whole range this machine's. */
bool dial_is_own(const Address *address) {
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
    auto_fd int netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (netlink < 0 || send(netlink, &message, message.header.nlmsg_len, 0) < 0 ||
        recv(netlink, &message, sizeof message, MSG_DONTWAIT) < (ssize_t)NLMSG_LENGTH(sizeof(struct rtmsg)))
        return true;
    /* An error means that there is no route at all, which connecting will find out. */
    return message.header.nlmsg_type == RTM_NEWROUTE && message.route.rtm_type != RTN_UNICAST;
}

static int connect_start(const Address *address, guint16 port) {
    SocketAddress to;
    socklen_t size = address_to_socket(address, port, &to);
    auto_fd int fd = socket(to.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return fd >= 0 && (connect(fd, &to.any, size) == 0 || errno == EINPROGRESS) ? fd_steal(&fd) : -1;
}

int dial_connect(const GArray *addresses, guint16 port, Address *reached) {
    struct pollfd racers[RACERS];
    const Address *targets[RACERS] = {0};
    gint64 deadline = deadline_in(CONNECT_PATIENCE);
    unsigned next = 0;
    unsigned racing = 0;
    int winner = -1;
    int failure = ETIMEDOUT;
    for (unsigned i = 0; i < RACERS; i++)
        racers[i] = (struct pollfd){.fd = -1, .events = POLLOUT};

    while (winner < 0 && (racing > 0 || next < addresses->len) && !deadline_passed(deadline)) {
        if (next < addresses->len) {
            unsigned lane = next % RACERS;
            racing -= racers[lane].fd >= 0;
            fd_close(&racers[lane].fd);
            targets[lane] = &g_array_index(addresses, Address, next++);
            racers[lane].fd = connect_start(targets[lane], port);
            if (racers[lane].fd < 0) {
                failure = errno;
                continue;
            }
            racing++;
        }
        fiber_poll(racers, RACERS, next < addresses->len ? deadline_in(HEAD_START) : deadline);
        for (unsigned i = 0; i < RACERS && winner < 0; i++) {
            socklen_t size = sizeof failure;
            if (racers[i].revents == 0)
                continue;
            if (getsockopt(racers[i].fd, SOL_SOCKET, SO_ERROR, &failure, &size) == 0 && failure == 0) {
                winner = fd_steal(&racers[i].fd);
                *reached = *targets[i];
            }
            fd_close(&racers[i].fd);
            racing--;
        }
    }
    for (unsigned i = 0; i < RACERS; i++)
        fd_close(&racers[i].fd);
    errno = failure;
    return winner;
}
