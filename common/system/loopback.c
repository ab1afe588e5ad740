#include "common/system/loopback.h"

#include "common/rules/address.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>

static int address_listen(const char *text, guint16 *port) {
    Address address;
    SocketAddress at;
    address_parse(text, &address);
    socklen_t size = address_to_socket(&address, *port, &at);
    auto_fd int fd = socket(at.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
                   bind(fd, &at.any, size) == 0 && listen(fd, SOMAXCONN) == 0 && getsockname(fd, &at.any, &size) == 0 &&
                   address_from_socket(&at.any, &address, port)
               ? fd_steal(&fd)
               : -1;
}

bool loopback_listen(guint16 *port, int fds[2]) {
    auto_fd int v4 = address_listen(LOOPBACKS[0], port);
    auto_fd int v6 = v4 < 0 ? -1 : address_listen(LOOPBACKS[1], port);
    if (v4 < 0 || (v6 < 0 && errno != EADDRNOTAVAIL && errno != EAFNOSUPPORT))
        return false;
    fds[0] = fd_steal(&v4);
    fds[1] = fd_steal(&v6);
    return true;
}

static void endpoint_fill(const SocketAddress *from, __be32 *address, __be16 *port) {
    bool v4 = from->any.sa_family == AF_INET;
    memcpy(address, v4 ? (const void *)&from->v4.sin_addr : &from->v6.sin6_addr, v4 ? 4 : 16);
    *port = v4 ? from->v4.sin_port : from->v6.sin6_port;
}

bool loopback_find_peer(int client, uid_t *uid) {
    SocketAddress theirs = {0};
    SocketAddress ours = {0};
    if (getpeername(client, &theirs.any, &(socklen_t){sizeof theirs}) < 0 ||
        getsockname(client, &ours.any, &(socklen_t){sizeof ours}) < 0)
        return false;
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } question = {{.nlmsg_len = sizeof question, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
                  {.sdiag_family = (guint8)theirs.any.sa_family,
                   .sdiag_protocol = IPPROTO_TCP,
                   .idiag_states = ~0U,
                   .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
        char rest[1024];
    } answer = {0};
    endpoint_fill(&theirs, question.body.id.idiag_src, &question.body.id.idiag_sport);
    endpoint_fill(&ours, question.body.id.idiag_dst, &question.body.id.idiag_dport);
    auto_fd int netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    /* The lookup falls back to a listener, and a socket that was closed has no inode and reads as root's. */
    bool found = netlink >= 0 && send(netlink, &question, sizeof question, 0) > 0 &&
                 recv(netlink, &answer, sizeof answer, MSG_DONTWAIT) >= (ssize_t)NLMSG_LENGTH(sizeof answer.body) &&
                 answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
                 answer.body.id.idiag_dport == question.body.id.idiag_dport && answer.body.idiag_inode != 0;
    *uid = answer.body.idiag_uid;
    return found;
}
