#include "helpers/gateway/serve/dns-answer.h"

#include "common/protocol/network.h"
#include "common/rules/standin.h"
#include "helpers/gateway/base/policy.h"
#include "helpers/gateway/reach/lookup.h"
#include "helpers/gateway/serve/dns-records.h"
#include "helpers/gateway/serve/dns-refusal.h"

#define REVERSE_SUFFIX ".in-addr.arpa"

static bool name_is_reverse(const char *name) {
    return g_str_has_suffix(name, REVERSE_SUFFIX) || g_str_has_suffix(name, ".ip6.arpa");
}

static bool reverse_name_parse(const char *name, Address *address) {
    g_auto(GStrv) labels = g_strsplit(name, ".", -1);
    if (!g_str_has_suffix(name, REVERSE_SUFFIX) || g_strv_length(labels) != 6)
        return false;
    g_autofree char *text = g_strjoin(".", labels[3], labels[2], labels[1], labels[0], NULL);
    return address_parse(text, address);
}

static char *address_find_name(const Address *address) {
    g_autofree char *text = address_format(address);
    if (str_equal(text, "127.0.0.1"))
        return g_strdup("localhost");
    if (g_strv_contains(STRV(NETWORK_HOSTNAME_ADDRESS, NETWORK_OWN_IPV4), text))
        return g_strdup(policy.hostname);
    return stand_in_name(policy.names, &policy.stand_ins, address, NULL);
}

/* These come from ordinary tools, and no rule could allow them, so none is reported. */
static void reverse_answer(const char *name, guint16 type, DnsAnswer *answer) {
    Address address;
    g_autofree char *found = reverse_name_parse(name, &address) ? address_find_name(&address) : NULL;
    if (!found)
        answer->code = ns_r_nxdomain;
    else if (type == ns_t_ptr)
        dns_answer_add_name(answer, found);
}

static bool name_is_sandboxes(const char *name) {
    if (!policy.hostname || !g_str_has_prefix(name, policy.hostname))
        return false;
    const char *domain = name + strlen(policy.hostname);
    if (!*domain)
        return true;
    /* Programs add these to the host name by themselves. With a rule, it is a real host. */
    return g_strv_contains(STRV(".local", ".localdomain"), domain) && !verdict_for_name(policy.rules, name, 0).clause;
}

/* The address of a name for the sandbox itself, or NULL. Resolvers ask here for what /etc/hosts lacks. */
static const char *own_address_find(const char *name) {
    if (g_strv_contains(STRV("localhost", "localhost.localdomain"), name) || g_str_has_suffix(name, ".localhost"))
        return "127.0.0.1";
    return name_is_sandboxes(name) ? NETWORK_HOSTNAME_ADDRESS : NULL;
}

/* False if the name is not about the sandbox. */
static bool own_answer(const char *name, guint16 type, DnsAnswer *answer) {
    const char *own = own_address_find(name);
    Address address;
    if (!own && own_address_find(dns_service_host(name))) {
        answer->code = ns_r_nxdomain;
        return true;
    }
    if (own && type == ns_t_a && address_parse(own, &address))
        dns_answer_add_address(answer, &address);
    return own != NULL;
}

/* A stand-in is the name's only address, and the name is no alias. The last two types would offer a client real
 * addresses, QUIC and an encrypted hello, none of which can pass. */
static bool type_is_rightly_empty(guint16 type) {
    return type == ns_t_aaaa || type == ns_t_cname || type == DNS_TYPE_SVCB || type == DNS_TYPE_HTTPS;
}

static void host_answer(const char *written, const DnsQuestion *question, DnsAnswer *answer) {
    guint16 type = question->type;
    g_autoptr(GArray) completions = search_list_completions(policy.rules, written);
    g_autofree char *full = completions->len > 0 ? lookup_complete(written, completions) : NULL;
    const char *name = full ? full : written;
    const char *alias = full ? written : NULL;
    Verdict verdict = search_verdict(policy.rules, name, alias, 0);
    Address address;
    if (verdict.outcome == OUTCOME_DENY) {
        dns_refusal_report(name, question, verdict.reason);
        answer->code = ns_r_nxdomain;
    } else if (type != ns_t_a) {
        if (!type_is_rightly_empty(type))
            dns_refusal_report(name, question, "record-type");
    } else if (policy_stand_in(name, alias, &address)) {
        answer->canonical = g_steal_pointer(&full);
        dns_answer_add_address(answer, &address);
    } else {
        dns_refusal_report(name, question, "too-many-names");
        answer->code = ns_r_servfail;
    }
}

bool dns_answer_is_slow(const DnsQuestion *question) {
    g_autofree char *name = host_normalize(question->name);
    if (!name || name_is_reverse(name) || own_address_find(dns_service_host(name)))
        return false;
    if (dns_type_is_copied(question->type))
        return true;
    g_autoptr(GArray) completions = search_list_completions(policy.rules, name);
    return completions->len > 0;
}

void dns_answer_find(const DnsQuestion *question, DnsAnswer *answer) {
    g_autofree char *name = host_normalize(question->name);
    if (!name) {
        answer->code = ns_r_nxdomain;
        return;
    }
    if (own_answer(name, question->type, answer))
        return;
    if (name_is_reverse(name))
        reverse_answer(name, question->type, answer);
    else if (dns_type_is_copied(question->type))
        dns_records_find(name, question, answer);
    else
        host_answer(name, question, answer);
}
