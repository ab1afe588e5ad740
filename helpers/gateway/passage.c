#include "helpers/gateway/passage.h"

#include "common/base/fiber.h"
#include "common/rules/resolve.h"
#include "common/rules/web-verdict.h"
#include "helpers/gateway/inspect/inspection.h"
#include "helpers/gateway/socket.h"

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

Verdict passage_verdict(const Passage *passage) {
    bool own = passage->has_address && address_is_own(&passage->address);
    Verdict verdict = passage->named ? verdict_for_name(policy.rules, passage->host, passage->port)
                                     : verdict_for_address(policy.rules, &passage->address, own, passage->port);
    if (verdict.outcome == OUTCOME_ASK && passage->approved)
        verdict.outcome = OUTCOME_ALLOW;
    if (verdict.outcome == OUTCOME_ALLOW && passage->named && passage->has_address)
        return verdict_for_answer(policy.rules, passage->host, &passage->address, own, passage->port);
    return verdict;
}

void passage_report(const Passage *passage, const char *verdict, const char *reason, const char *detail) {
    daemon_report(&(Egress){verdict, reason, passage->inbound ? "inbound" : "tcp", passage->host, passage->port,
                            passage->has_address ? &passage->address : NULL, detail});
}

bool passage_refuse(const Passage *passage, const char *reason) {
    passage_report(passage, "deny", reason, NULL);
    return false;
}

bool passage_needs_inspection(const Passage *passage) {
    return rules_inspect(policy.rules, passage->host, passage->port);
}

bool passage_may_fetch_unseen(const Passage *passage) {
    return !passage_needs_inspection(passage) || rules_only_read(policy.rules, passage->host, passage->port);
}

static void passage_cut(Passage *passage) {
    passage->cut = true;
    socket_cut(passage->client);
    socket_cut(passage->server);
    if (passage->inspection)
        inspection_cut(passage->inspection);
}

static bool passage_may_stay(const Passage *passage) {
    if (passage_verdict(passage).outcome != OUTCOME_ALLOW)
        return false;
    if (passage->inspection)
        return inspection_may_stay(passage->inspection);
    return passage->deaf ? passage_may_fetch_unseen(passage) : !passage_needs_inspection(passage);
}

void passages_cut_inbound(guint16 port) {
    for (GList *link = passages.head; link; link = link->next) {
        Passage *passage = link->data;
        if (passage->inbound && passage->port == port)
            passage_cut(passage);
    }
}

static void passages_cut_forbidden(void) {
    for (GList *link = passages.head; link; link = link->next) {
        Passage *passage = link->data;
        /* One without a server yet is checked again when it has one. */
        if (passage->inbound || passage->cut || (passage->server < 0 && !passage->inspection) ||
            passage_may_stay(passage))
            continue;
        passage_report(passage, "deny", "withdrawn", NULL);
        passage_cut(passage);
    }
}

static unsigned clauses_expiring(void) {
    unsigned count = 0;
    for (unsigned i = 0; i < policy.rules->clauses->len; i++)
        count += rules_at(policy.rules, i)->until > g_get_real_time();
    return count;
}

/* As of the last review. */
static unsigned expiring;
static bool watching;

/* It looks each second, since no monotonic timer follows a suspend or a change of the clock. */
static void expiry_main(void *unused) {
    while (expiring > 0) {
        fiber_sleep(SECONDS);
        if (clauses_expiring() != expiring)
            passages_review();
    }
    watching = false;
}

void passages_review(void) {
    policy.changes++;
    expiring = clauses_expiring();
    passages_cut_forbidden();
    if (expiring > 0 && !watching) {
        watching = true;
        fiber_spawn(expiry_main, NULL);
    }
}
