#include "helpers/gateway/reach/reach.h"

#include "common/rules/fake-ip.h"
#include "helpers/gateway/reach/dial.h"
#include "helpers/gateway/reach/epoch.h"
#include "helpers/gateway/reach/lookup-cache.h"
#include "helpers/gateway/reach/upstream.h"

/* Behind a proxy there often is no name server, and waiting for one at each connection would take seconds. */
#define RESOLVER_REST (60 * SECONDS)

/* It asks each time, since a VPN comes and goes. */
static bool answers_are_fake(GArray *answers) {
    int failure = 0;
    if (!fake_ip_is_suspected(answers))
        return false;
    g_autoptr(GArray) probed = lookup_name(FAKE_IP_PROBE, &failure);
    return fake_ip_confirm(answers, probed);
}

/* Leaves the answers that the rules allow. Through a proxy, which chooses for itself, all of them must be. */
static bool answers_admit(Passage *passage, GArray *answers, bool proxied) {
    const char *reason = NULL;
    passage->fake = answers_are_fake(answers);
    for (unsigned i = answers->len; i-- > 0;) {
        const Address *answer = &g_array_index(answers, Address, i);
        Verdict verdict = passage_verdict_for_answer(passage, answer);
        if (verdict.outcome == OUTCOME_ALLOW)
            continue;
        reason = verdict.reason;
        passage->address = *answer;
        g_array_remove_index(answers, i);
    }
    passage->has_address = reason && (proxied || answers->len == 0);
    if (passage->has_address) {
        passage_report_denial(passage, reason);
        return false;
    }
    return true;
}

/* A sandbox can choose a name whose own servers are slow, so that says nothing of this machine's. */
static bool resolver_is_away(void) {
    int failure = 0;
    g_autoptr(GArray) addresses = lookup_name("com.", &failure);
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
        addresses = lookup_cached(passage->host, &failure);
    if (proxied && failure == EAI_AGAIN && deadline_passed(slow) && resolver_is_away())
        resolver_back = deadline_in(RESOLVER_REST);
    if (addresses && addresses->len > 0)
        return answers_admit(passage, addresses, proxied) ? g_steal_pointer(&addresses) : NULL;
    if (proxied)
        return g_array_new(false, false, sizeof(Address));
    passage_report(passage, "fail", "unresolved", gai_strerror(failure));
    return NULL;
}

/* Sets *reached. True also if it has dialled nothing, because a connection is there already. */
static bool addresses_dial(Passage *passage, GArray *addresses, bool proxied, ReachedTest is_reached,
                           Address *reached) {
    g_autoptr(GError) error = NULL;
    *reached = addresses->len > 0 ? g_array_index(addresses, Address, 0) : (Address){0};
    if (is_reached && addresses->len == 0 && is_reached(passage, reached))
        return true;
    for (unsigned i = 0; is_reached && i < addresses->len; i++) {
        if (is_reached(passage, &g_array_index(addresses, Address, i))) {
            *reached = g_array_index(addresses, Address, i);
            return true;
        }
    }
    passage->server = proxied ? upstream_connect(passage, &error) : dial_connect(addresses, passage->port, reached);
    if (passage->server < 0 && (error || !proxied))
        passage_report(passage, "fail", proxied ? "proxy" : "unreachable", error ? error->message : strerror(errno));
    return passage->server >= 0;
}

bool passage_connect(Passage *passage, ReachedTest is_reached) {
    bool local = !passage->named && address_classify(&passage->address) == ADDRESS_LOOPBACK;
    bool proxied = !local && policy.proxy && proxy_applies(policy.proxy, passage->host, passage->port);
    passage->epoch = passage_needs_inspection(passage) ? epoch_now() : 0;
    g_autoptr(GArray) addresses = addresses_find(passage, proxied);
    Address reached;
    if (!addresses || !addresses_dial(passage, addresses, proxied, is_reached, &reached)) {
        lookup_forget(passage->host);
        return false;
    }
    passage->has_address = addresses->len > 0;
    passage->address = reached;
    /* The rules may have changed meanwhile. */
    if (passage_verdict(passage).outcome != OUTCOME_ALLOW) {
        passage_report_denial(passage, "withdrawn");
        return false;
    }
    return true;
}
