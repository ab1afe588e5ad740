#include "helpers/gateway/passage/passage.h"

#include "common/base/fiber.h"
#include "common/rules/resolve.h"
#include "common/rules/search.h"
#include "common/rules/web-verdict.h"
#include "helpers/gateway/base/daemon.h"
#include "helpers/gateway/base/socket.h"

#include <linux/netfilter_ipv4.h>

static GQueue passages;

void passage_begin(Passage *passage) {
    passage->link.data = passage;
    g_queue_push_tail_link(&passages, &passage->link);
}

static void traffic_flush(Passage *passage) {
    if (passage->sent + passage->received == 0)
        return;
    daemon_tell("traffic", dict_new("host", value_text(passage->inbound ? NULL : passage->host), "port",
                                    value_number(passage->port), "sent", value_number(passage->sent), "received",
                                    value_number(passage->received), NULL));
    passage->sent = passage->received = 0;
}

void passage_end(Passage *passage) {
    traffic_flush(passage);
    if (passage->link.data)
        g_queue_unlink(&passages, &passage->link);
    fd_close(&passage->server);
    g_free(passage->host);
    g_free(passage->alias);
}

static bool counting;

static gboolean traffic_report(void *unused) {
    counting = false;
    for (GList *link = passages.head; link; link = link->next)
        traffic_flush(link->data);
    return G_SOURCE_REMOVE;
}

void passage_count(Passage *passage, bool from_client, size_t bytes) {
    *(from_client ? &passage->sent : &passage->received) += bytes;
    if (bytes > 0 && !counting) {
        counting = true;
        g_timeout_add(SECONDS / MSEC, traffic_report, NULL);
    }
}

Verdict passage_verdict_for_answer(const Passage *passage, const Address *address) {
    if (passage->fake)
        return verdict_for_fake_answer(policy.rules, passage->host, address, passage->port);
    return verdict_for_answer(policy.rules, passage->host, address, address_is_own(address), passage->port);
}

Verdict passage_verdict(const Passage *passage) {
    Verdict verdict = passage->named ? search_verdict(policy.rules, passage->host, passage->alias, passage->port)
                                     : verdict_for_address(policy.rules, &passage->address,
                                                           address_is_own(&passage->address), passage->port);
    if (verdict.outcome == OUTCOME_ASK && passage->approved)
        verdict.outcome = OUTCOME_ALLOW;
    if (verdict.outcome == OUTCOME_ALLOW && passage->named && passage->has_address)
        return passage_verdict_for_answer(passage, &passage->address);
    return verdict;
}

void passage_report(const Passage *passage, const char *verdict, const char *reason, const char *detail) {
    daemon_report(&(Egress){verdict, reason, passage->inbound ? "inbound" : "tcp", passage->host, passage->port,
                            passage->has_address && !passage->fake ? &passage->address : NULL, detail,
                            .mark = passage->mark});
}

void passage_report_denial(const Passage *passage, const char *reason) {
    passage_report(passage, "deny", reason, NULL);
}

bool passage_needs_inspection(const Passage *passage) {
    return rules_inspect(policy.rules, passage->host, passage->port);
}

bool passage_may_fetch_unseen(const Passage *passage) {
    return !passage_needs_inspection(passage) || rules_only_read(policy.rules, passage->host, passage->port);
}

void passage_cut(Passage *passage) {
    passage->cut = true;
    socket_cut(passage->client);
    socket_cut(passage->server);
}

GList *passages_list(void) {
    return passages.head;
}

/* IP6T_SO_ORIGINAL_DST has the same number, in a header that clashes with libc's. */
bool client_destination(int client, Address *address, guint16 *port) {
    SocketAddress to = {0};
    socklen_t size = sizeof to;
    if (getsockname(client, &to.any, &size) < 0)
        return false;
    int level = to.any.sa_family == AF_INET ? SOL_IP : SOL_IPV6;
    size = sizeof to;
    return getsockopt(client, level, SO_ORIGINAL_DST, &to, &size) == 0 && address_from_socket(&to.any, address, port);
}
