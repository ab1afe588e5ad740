#include "helpers/gateway/serve/dns.h"

#include "common/base/budget.h"
#include "common/base/fiber.h"
#include "helpers/gateway/base/daemon.h"
#include "helpers/gateway/base/listener.h"
#include "helpers/gateway/base/policy.h"
#include "helpers/gateway/base/socket.h"
#include "helpers/gateway/serve/dns-message.h"

#include <sys/socket.h>

#define QUERY_LIMIT 1500
#define STREAM_PATIENCE (10 * SECONDS)
/* Each refusal is work for the daemon, which all users share. So a flood of them waits here. */
#define REFUSALS_BURST 4000
#define REFUSALS_PER_SECOND 500

/* One lookup asks for A and AAAA, in either order, and should count once. */
static bool lookup_is_twin(const char *name, guint16 type) {
    static struct {
        char name[HOST_LIMIT + 1];
        guint16 type;
        gint64 until;
    } last;
    bool twin = str_equal(name, last.name) && type != last.type && !deadline_passed(last.until);
    g_strlcpy(last.name, twin ? "" : name, sizeof last.name);
    last.type = type;
    last.until = deadline_in(100 * MSEC);
    return twin;
}

/* These come from ordinary tools, and no rule could allow them. */
static bool name_is_reverse(const char *name) {
    return g_str_has_suffix(name, ".in-addr.arpa") || g_str_has_suffix(name, ".ip6.arpa");
}

static void lookup_refuse(const char *name, guint16 type, const char *reason) {
    static Budget refusals;
    if (name_is_reverse(name) || lookup_is_twin(name, type))
        return;
    daemon_report(&(Egress){.verdict = "deny", .reason = reason, .protocol = "dns", .host = name});
    while (!budget_take(&refusals, REFUSALS_BURST, REFUSALS_PER_SECOND))
        fiber_sleep(20 * MSEC);
}

static size_t dns_answer(const guint8 *query, size_t size, guint8 *reply) {
    DnsQuestion question;
    Address address;
    if (size < DNS_HEADER_SIZE || (query[2] & 0x80))
        return 0;
    if (!dns_question_parse(query, size, &question))
        return dns_reply_build(query, NULL, DNS_MALFORMED, NULL, reply);
    g_autofree char *name = host_normalize(question.name);
    Verdict verdict = name ? verdict_for_name(policy.rules, name, 0) : (Verdict){OUTCOME_DENY};
    /* Resolvers that don't read /etc/hosts for subdomains of localhost ask here. */
    if (name && (str_equal(name, "localhost") || g_str_has_suffix(name, ".localhost"))) {
        address_parse("127.0.0.1", &address);
    } else if (verdict.outcome == OUTCOME_DENY || name_is_reverse(name)) {
        if (name)
            lookup_refuse(name, question.type, verdict.reason);
        return dns_reply_build(query, &question, DNS_NO_SUCH_NAME, NULL, reply);
    } else if (question.type == DNS_TYPE_A && !policy_stand_in(name, &address)) {
        lookup_refuse(name, question.type, "too-many-names");
        return dns_reply_build(query, &question, DNS_FAILURE, NULL, reply);
    }
    return dns_reply_build(query, &question, DNS_OK, question.type == DNS_TYPE_A ? &address : NULL, reply);
}

static void dns_serve_datagrams(void *fd) {
    int socket = GPOINTER_TO_INT(fd);
    for (;;) {
        guint8 query[QUERY_LIMIT];
        guint8 reply[DNS_REPLY_LIMIT];
        SocketAddress from;
        socklen_t from_size = sizeof from;
        fiber_wait_fd(socket, POLLIN, DEADLINE_NEVER);
        ssize_t size = recvfrom(socket, query, sizeof query, 0, &from.any, &from_size);
        size_t reply_size = size > 0 ? dns_answer(query, (size_t)size, reply) : 0;
        if (reply_size > 0)
            sendto(socket, reply, reply_size, 0, &from.any, from_size);
    }
}

static void dns_serve_stream(int client, guint16 unused) {
    for (;;) {
        guint8 query[QUERY_LIMIT];
        guint8 reply[2 + DNS_REPLY_LIMIT];
        gint64 deadline = deadline_in(STREAM_PATIENCE);
        if (!socket_receive_all(client, query, 2, deadline))
            return;
        size_t size = (size_t)query[0] << 8 | query[1];
        if (size > sizeof query || !socket_receive_all(client, query, size, deadline))
            return;
        size = dns_answer(query, size, reply + 2);
        reply[0] = (guint8)(size >> 8);
        reply[1] = (guint8)size;
        if (size == 0 || send(client, reply, size + 2, MSG_NOSIGNAL) != (ssize_t)size + 2)
            return;
    }
}

void dns_start_udp(int fd) {
    fiber_spawn(dns_serve_datagrams, GINT_TO_POINTER(fd));
}

void dns_start_tcp(int fd) {
    listener_start(fd, dns_serve_stream, 0, CLIENTS_LIMIT);
}
