#include "helpers/gateway/serve/dns.h"

#include "common/base/fiber.h"
#include "helpers/gateway/base/listener.h"
#include "helpers/gateway/base/socket.h"
#include "helpers/gateway/serve/dns-answer.h"

#include <sys/socket.h>

#define QUERY_LIMIT 1500
#define STREAM_PATIENCE (10 * SECONDS)
/* Datagrams whose answers are awaited. Further ones are dropped, and their senders ask again. */
#define SLOW_LIMIT 256

/* NULL for what is no query at all. */
static GByteArray *query_answer(const guint8 *query, size_t size, guint32 mark, size_t limit) {
    DnsQuestion question;
    g_auto(DnsAnswer) answer = {0};
    if (size < NS_HFIXEDSZ || (query[2] & 0x80))
        return NULL;
    if (!dns_question_parse(query, size, &question))
        return dns_reply_build(query, NULL, &(DnsAnswer){.code = ns_r_formerr}, limit);
    question.mark = mark;
    dns_answer_find(&question, &answer);
    return dns_reply_build(query, &question, &answer, limit);
}

typedef struct {
    int socket;
    SocketAddress from;
    socklen_t from_size;
    guint32 mark;
    size_t size;
    guint8 query[QUERY_LIMIT];
} Datagram;

static unsigned slow_count;

static bool datagram_receive(Datagram *datagram) {
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof datagram->mark)];
    } control;
    struct msghdr message = {.msg_name = &datagram->from,
                             .msg_namelen = sizeof datagram->from,
                             .msg_iov = &(struct iovec){datagram->query, sizeof datagram->query},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t size = recvmsg(datagram->socket, &message, 0);
    if (size <= 0)
        return false;
    datagram->size = (size_t)size;
    datagram->from_size = message.msg_namelen;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SO_MARK)
        memcpy(&datagram->mark, CMSG_DATA(header), sizeof datagram->mark);
    return true;
}

static void datagram_answer(const Datagram *datagram) {
    g_autoptr(GByteArray) reply = query_answer(datagram->query, datagram->size, datagram->mark, NS_PACKETSZ);
    if (reply)
        sendto(datagram->socket, reply->data, reply->len, 0, &datagram->from.any, datagram->from_size);
}

static void slow_datagram_main(void *data) {
    g_autofree Datagram *datagram = data;
    datagram_answer(datagram);
    slow_count--;
}

static void dns_serve_datagrams(void *fd) {
    for (;;) {
        Datagram datagram = {.socket = GPOINTER_TO_INT(fd)};
        DnsQuestion question;
        fiber_wait_fd(datagram.socket, POLLIN, DEADLINE_NEVER);
        if (!datagram_receive(&datagram))
            continue;
        if (!dns_question_parse(datagram.query, datagram.size, &question) || !dns_answer_is_slow(&question)) {
            datagram_answer(&datagram);
        } else if (slow_count < SLOW_LIMIT) {
            slow_count++;
            fiber_spawn(slow_datagram_main, g_memdup2(&datagram, sizeof datagram));
        }
    }
}

static void dns_serve_stream(int client, guint16 unused) {
    for (;;) {
        guint8 query[QUERY_LIMIT];
        gint64 deadline = deadline_in(STREAM_PATIENCE);
        if (!socket_receive_all(client, query, 2, deadline))
            return;
        size_t size = (size_t)query[0] << 8 | query[1];
        if (size > sizeof query || !socket_receive_all(client, query, size, deadline))
            return;
        g_autoptr(GByteArray) reply = query_answer(query, size, socket_mark(client), NS_MAXMSG);
        if (!reply)
            return;
        g_byte_array_prepend(reply, (guint8[]){(guint8)(reply->len >> 8), (guint8)reply->len}, 2);
        if (!socket_send_all(client, reply->data, reply->len))
            return;
    }
}

void dns_start_udp(int fd) {
    /* It also covers the datagrams that are waiting. Until mid-2023 Linux refused it without a capability, and lookups
     * then name no program. */
    setsockopt(fd, SOL_SOCKET, SO_RCVMARK, &(int){1}, sizeof(int));
    fiber_spawn(dns_serve_datagrams, GINT_TO_POINTER(fd));
}

void dns_start_tcp(int fd) {
    listener_start(fd, dns_serve_stream, 0, CLIENTS_LIMIT);
}
