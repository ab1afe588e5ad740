#include "helpers/gateway/serve/recheck.h"

#include "common/base/fiber.h"
#include "helpers/gateway/inspect/exchange.h"
#include "helpers/gateway/inspect/kept.h"

static bool passage_may_stay(const Passage *passage) {
    if (passage_verdict(passage).outcome != OUTCOME_ALLOW)
        return false;
    if (passage->inspection)
        return exchanges_may_stay(passage->inspection);
    return passage->forwarded ? passage_may_fetch_unseen(passage) : !passage_needs_inspection(passage);
}

static void passages_cut_forbidden(void) {
    for (GList *link = passages_list(); link; link = link->next) {
        Passage *passage = link->data;
        /* One without a server yet is checked again when it has one. */
        if (passage->inbound || passage->cut || (passage->server < 0 && !passage->inspection) ||
            passage_may_stay(passage))
            continue;
        passage_report_denial(passage, "withdrawn");
        passage_cut(passage);
        if (passage->inspection)
            inspection_cut(passage->inspection);
    }
}

static unsigned clauses_expiring(void) {
    unsigned count = 0;
    for (unsigned i = 0; i < policy.rules->clauses->len; i++)
        count += rules_at(policy.rules, i)->until > g_get_real_time();
    return count;
}

/* As of the last check. */
static unsigned expiring;
static bool watching;

/* It looks each second, since no monotonic timer follows a suspend or a change of the clock. */
static void expiry_main(void *unused) {
    while (expiring > 0) {
        fiber_sleep(SECONDS);
        if (clauses_expiring() != expiring)
            passages_recheck();
    }
    watching = false;
}

void passages_recheck(void) {
    policy.changes++;
    expiring = clauses_expiring();
    passages_cut_forbidden();
    kept_recheck();
    if (expiring > 0 && !watching) {
        watching = true;
        fiber_spawn(expiry_main, NULL);
    }
}
