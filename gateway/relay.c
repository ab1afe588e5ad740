/* Decides each connection from the whole policy. The ruleset only saves it work: a client can also dial this port
 * directly, and a set can be wider than a rule. */
#include "common/resolve.h"
#include "common/standin.h"
#include "gateway/ask.h"
#include "gateway/dial.h"
#include "gateway/pump.h"
#include "gateway/upstream.h"

#include <linux/netfilter_ipv4.h>

/* Behind a proxy there often is no name server, and waiting for one at each connection would take seconds. */
#define RESOLVER_REST (60 * SECONDS)

/* IP6T_SO_ORIGINAL_DST has the same number, in a header that clashes with libc's. */
static bool destination_get(int client, Address *address, guint16 *port) {
    SocketAddress to = {0};
    socklen_t size = sizeof to;
    if (getsockname(client, &to.any, &size) < 0)
        return false;
    int level = to.any.sa_family == AF_INET ? SOL_IP : SOL_IPV6;
    size = sizeof to;
    return getsockopt(client, level, SO_ORIGINAL_DST, &to, &size) == 0 && address_from_socket(&to.any, address, port);
}

static bool passage_refuse(const Passage *passage, const char *reason) {
    passage_report(passage, "deny", reason, NULL);
    return false;
}

static bool passage_admit(Passage *passage) {
    for (;;) {
        Verdict verdict = passage_verdict(passage);
        if (verdict.outcome == OUTCOME_ALLOW)
            return true;
        const char *refusal = verdict.outcome == OUTCOME_ASK ? question_ask(passage) : verdict.reason;
        if (refusal)
            return passage_refuse(passage, refusal);
    }
}

/* Leaves the answers that the rules allow. Through a proxy, which chooses for itself, all of them must be. */
static bool answers_admit(Passage *passage, GArray *answers, bool proxied) {
    const char *reason = NULL;
    for (unsigned i = answers->len; i-- > 0;) {
        const Address *answer = &g_array_index(answers, Address, i);
        Verdict verdict =
            verdict_for_answer(policy.rules, passage->host, answer, address_is_own(answer), passage->port);
        if (verdict.outcome == OUTCOME_ALLOW)
            continue;
        reason = verdict.reason;
        passage->address = *answer;
        g_array_remove_index(answers, i);
    }
    passage->has_address = reason && (proxied || answers->len == 0);
    return !passage->has_address || passage_refuse(passage, reason);
}

/* A sandbox can choose a name whose own servers are slow, so that says nothing of this machine's. */
static bool resolver_is_away(void) {
    int failure = 0;
    g_autoptr(GArray) addresses = dial_resolve("com.", &failure);
    return !addresses && failure == EAI_AGAIN;
}

/* Where to connect. It is empty for a name that only the proxy can look up. */
static GArray *addresses_find(Passage *passage, bool proxied) {
    static gint64 resolver_back;
    g_autoptr(GArray) addresses = NULL;
    int failure = EAI_NONAME;
    if (!passage->named) {
        addresses = g_array_append_vals(g_array_new(false, false, sizeof(Address)), &passage->address, 1);
        /* A host service may listen on either of its loopback addresses. */
        if (address_classify(&passage->address) == ADDRESS_LOOPBACK) {
            g_array_set_size(addresses, 2);
            address_parse("127.0.0.1", &g_array_index(addresses, Address, 0));
            address_parse("::1", &g_array_index(addresses, Address, 1));
        }
        return g_steal_pointer(&addresses);
    }
    gint64 slow = deadline_in(2 * SECONDS);
    if (!proxied || deadline_passed(resolver_back))
        addresses = dial_resolve(passage->host, &failure);
    if (proxied && failure == EAI_AGAIN && deadline_passed(slow) && resolver_is_away())
        resolver_back = deadline_in(RESOLVER_REST);
    if (addresses && addresses->len > 0)
        return answers_admit(passage, addresses, proxied) ? g_steal_pointer(&addresses) : NULL;
    if (proxied)
        return g_array_new(false, false, sizeof(Address));
    passage_report(passage, "fail", "unresolved", gai_strerror(failure));
    return NULL;
}

static bool passage_connect(Passage *passage, bool *deaf) {
    bool local = !passage->named && address_classify(&passage->address) == ADDRESS_LOOPBACK;
    bool proxied = !local && policy.proxy && proxy_applies(policy.proxy, passage->host, passage->port);
    g_autoptr(GArray) addresses = addresses_find(passage, proxied);
    g_autoptr(GError) error = NULL;
    if (!addresses)
        return false;
    Address reached = addresses->len > 0 ? g_array_index(addresses, Address, 0) : (Address){0};
    passage->server =
        proxied ? upstream_connect(passage, deaf, &error) : dial_connect(addresses, passage->port, &reached);
    if (passage->server < 0) {
        if (error || !proxied)
            passage_report(passage, "fail", proxied ? "proxy" : "unreachable",
                           error ? error->message : strerror(errno));
        return false;
    }
    passage->has_address = addresses->len > 0;
    passage->address = reached;
    /* The rules may have changed meanwhile. */
    return passage_verdict(passage).outcome == OUTCOME_ALLOW || passage_refuse(passage, "withdrawn");
}

static bool relay_run(int client) {
    g_auto(Passage) passage = {.client = client, .server = -1};
    bool deaf = false;
    if (!destination_get(client, &passage.address, &passage.port))
        return false;
    char *name = stand_in_name(policy.names, &policy.stand_ins, &passage.address);
    passage.named = name != NULL;
    passage.has_address = !name;
    passage.host = name ? name : address_format(&passage.address);
    passage_begin(&passage);
    if (!name && range_contains(&policy.stand_ins, &passage.address))
        return passage_refuse(&passage, "unlisted");
    if (!passage_admit(&passage) || !passage_connect(&passage, &deaf))
        return false;
    passage_report(&passage, "allow", NULL, NULL);
    return pump_run(&passage, deaf);
}

void relay_serve(int client, guint16 unused) {
    if (!relay_run(client))
        socket_abort(client);
}
