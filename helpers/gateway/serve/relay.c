#include "helpers/gateway/serve/relay.h"

#include "common/rules/standin.h"
#include "helpers/gateway/base/listener.h"
#include "helpers/gateway/base/quota.h"
#include "helpers/gateway/base/socket.h"
#include "helpers/gateway/inspect/kept.h"
#include "helpers/gateway/inspect/run.h"
#include "helpers/gateway/passage/ask.h"
#include "helpers/gateway/reach/reach.h"
#include "helpers/gateway/serve/pump.h"

#include <netinet/tcp.h>

#define RELAY_CLIENTS_LIMIT 4096
/* Longer than it takes to find that a client has gone. */
#define TURN_PATIENCE (120 * SECONDS)

/* Those that wait must be accepted, since only then is their host known. */
static Quota carried = {.size = RELAY_CLIENTS_LIMIT / 2};
static Quota waiting = {.size = RELAY_CLIENTS_LIMIT / 2};

static bool passage_is_undecided(void *passage) {
    return passage_verdict(passage).outcome == OUTCOME_ASK;
}

static bool passage_admit(Passage *passage) {
    for (;;) {
        Verdict verdict = passage_verdict(passage);
        if (verdict.outcome == OUTCOME_ALLOW)
            return true;
        const char *refusal = verdict.outcome == OUTCOME_ASK
                                  ? question_ask(passage, NULL, passage_is_undecided, passage, &passage->approved)
                                  : verdict.reason;
        if (refusal) {
            passage_report_denial(passage, refusal);
            return false;
        }
    }
}

static bool passage_await_turn(const Passage *passage) {
    if (quota_take(&carried, passage->host, 0))
        return true;
    if (!quota_take(&waiting, passage->host, 0))
        return false;
    bool taken = quota_take(&carried, passage->host, deadline_in(TURN_PATIENCE));
    quota_return(&waiting, passage->host);
    return taken;
}

static bool passage_carry(Passage *passage) {
    if (!passage_admit(passage))
        return false;
    if (!passage_connect(passage, kept_reaches))
        return false;
    passage_report(passage, "allow", NULL, NULL);
    if (passage->forwarded && !passage_may_fetch_unseen(passage)) {
        passage_report_denial(passage, "withdrawn");
        return false;
    }
    /* Without a server it has a kept connection, which only an inspection can use. */
    if (passage->server >= 0 && (passage->forwarded || !passage_needs_inspection(passage)))
        return pump_run(passage);
    return inspection_run(passage);
}

static bool relay_run(int client) {
    g_auto(Passage) passage = {.client = client, .server = -1, .mark = socket_mark(client)};
    if (!client_destination(client, &passage.address, &passage.port))
        return false;
    char *name = stand_in_name(policy.names, &policy.stand_ins, &passage.address, &passage.alias);
    passage.named = name != NULL;
    passage.has_address = !name;
    passage.host = name ? name : address_format(&passage.address);
    passage_begin(&passage);
    if (!name && range_contains(&policy.stand_ins, &passage.address)) {
        passage_report_denial(&passage, "stand-in");
        return false;
    }
    if (!passage_await_turn(&passage)) {
        passage_report(&passage, "fail", "too-many-connections", NULL);
        return false;
    }
    bool clean = passage_carry(&passage);
    quota_return(&carried, passage.host);
    return clean;
}

static void relay_serve(int client, guint16 unused) {
    if (!relay_run(client))
        socket_abort(client);
}

void relay_start(int fd) {
    /* Clients are on loopback, where the timers with which BBR paces its packets only cost time. */
    setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    listener_start(fd, relay_serve, 0, RELAY_CLIENTS_LIMIT);
}
