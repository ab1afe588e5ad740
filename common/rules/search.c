#include "common/rules/search.h"

#include "common/rules/resolve.h"

#include <resolv.h>

/* The name in each of the host's search domains, in order. *searched_first says that it has no dot, and that the host's
 * resolver tries those before the name as it is written. */
static GPtrArray *full_names_list(const char *name, bool *searched_first) {
    GPtrArray *names = list_new();
    struct __res_state resolver = {0};
    if (res_ninit(&resolver) < 0)
        return names;
    for (size_t i = 0; i < MAXDNSRCH && resolver.dnsrch[i]; i++) {
        g_autofree char *joined = g_strconcat(name, ".", resolver.dnsrch[i], NULL);
        g_autofree char *full = host_normalize(joined);
        if (full)
            list_add(names, full);
    }
    if (searched_first)
        *searched_first = !strchr(name, '.') && resolver.ndots > 0;
    res_nclose(&resolver);
    return names;
}

/* Requests are judged by the full name alone, so a name that has rules for them counts as it is written. */
static const Clause *request_rule_find(const Rules *rules, const char *name) {
    for (unsigned i = 0; i < rules->clauses->len; i++) {
        const Clause *clause = rules_at(rules, i);
        if (clause->web.path && rule_has_name(&clause->rule, name))
            return clause;
    }
    return NULL;
}

GArray *search_list_completions(const Rules *rules, const char *name) {
    GArray *completions = g_array_new(false, false, sizeof(Completion));
    Verdict written = verdict_for_name(rules, name, 0);
    bool open = written.outcome == OUTCOME_ALLOW;
    if (written.clause || request_rule_find(rules, name) || (open && strchr(name, '.')))
        return completions;
    bool searched_first = false;
    g_autoptr(GPtrArray) names = full_names_list(name, &searched_first);
    for (unsigned i = 0; i < names->len; i++) {
        Verdict verdict = verdict_for_name(rules, names->pdata[i], 0);
        if (verdict.outcome != OUTCOME_ALLOW)
            continue;
        bool spelled_out = verdict.clause && verdict.clause->rule.kind == RULE_HOST;
        Completion completion = {.harmless = open || spelled_out || (searched_first && i == 0)};
        g_strlcpy(completion.name, names->pdata[i], sizeof completion.name);
        g_array_append_val(completions, completion);
    }
    return completions;
}

/* Whether the name exists only because its owner chose it, and not through a wildcard record. The other name is never
 * longer, so it can't fail for its length. */
static bool name_is_owners_choice(const char *name) {
    g_autofree char *sibling = g_strconcat("_", strchr(name, '.'), NULL);
    int failure = 0;
    g_autoptr(GArray) addresses = name_resolve(sibling, &failure);
    return failure == EAI_NONAME || failure == EAI_NODATA;
}

char *search_complete(const char *name, const GArray *completions) {
    for (unsigned i = 0; i < completions->len; i++) {
        const Completion *completion = &g_array_index(completions, Completion, i);
        g_autofree char *canonical = name_resolve_canonical(completion->name);
        /* The next lookup may reach name servers that no rule allows, so it must carry no text of the sandbox's. */
        if (!canonical || !(completion->harmless || name_is_owners_choice(completion->name)))
            continue;
        /* An earlier domain or the hosts file may give the short name to another host. */
        g_autofree char *meant = name_resolve_canonical(name);
        if (str_equal(meant, canonical))
            return g_strdup(completion->name);
    }
    return NULL;
}

static bool verdict_is_by_denial(Verdict verdict) {
    return verdict.outcome == OUTCOME_DENY && verdict.clause;
}

Verdict search_verdict(const Rules *rules, const char *name, const char *alias, guint16 port) {
    Verdict verdict = verdict_for_name(rules, name, port);
    if (verdict.outcome == OUTCOME_DENY || (!alias && strchr(name, '.')))
        return verdict;
    /* That rule came after the name was completed. */
    const Clause *bypassed = alias ? request_rule_find(rules, alias) : NULL;
    if (bypassed)
        return (Verdict){OUTCOME_DENY, "short-name", bypassed};
    /* The host's resolver completes a name without a dot when the gateway connects to it. */
    g_autoptr(GPtrArray) others = alias ? list_from(STRV(alias)) : full_names_list(name, NULL);
    for (unsigned i = 0; i < others->len; i++) {
        Verdict other = verdict_for_name(rules, others->pdata[i], port);
        if (verdict_is_by_denial(other))
            return other;
    }
    return verdict;
}
