#include "service/net/suggest.h"

#include "common/protocol/layout.h"
#include "common/rules/resolve.h"
#include "common/rules/web-verdict.h"
#include "service/model/hosts.h"
#include "service/net/rules.h"

static void suggestion_add(GPtrArray *suggestions, const char *kind, const char *rule, const char *state) {
    for (unsigned i = 0; i < suggestions->len; i++)
        if (str_equal(dict_string(suggestions->pdata[i], "rule"), rule))
            return;
    dicts_add(suggestions,
              dict_new("kind", value_text(kind), "rule", value_text(rule), "state", value_text(state), NULL));
}

static bool host_has_port(GPtrArray *rows, const char *host) {
    for (unsigned i = 0; i < rows->len; i++)
        if (str_equal(dict_string(rows->pdata[i], "host"), host) && dict_number(rows->pdata[i], "port") != 0)
            return true;
    return false;
}

/* A rule for the whole host would allow more than these did. */
static void web_rules_suggest(GPtrArray *suggestions, const Rules *rules, const char *host, guint16 port) {
    for (unsigned i = 0; i < rules->clauses->len; i++) {
        const Clause *clause = rules_at(rules, i);
        bool secret = clause->role == ROLE_SECRET;
        const char *alias = dict_string(clause->source, "alias");
        bool answer = clause->web.path && str_equal(dict_string(clause->source, "origin"), ORIGIN_APPROVAL);
        if (!clause->admin && !answer && clause_has_host(clause, host, port))
            suggestion_add(suggestions, secret ? "secret" : dict_string(clause->source, "kind"),
                           alias ? alias : dict_string(clause->source, secret ? "secret" : "rule"), "used");
    }
}

static void row_suggest(GPtrArray *suggestions, const Rules *rules, GVariant *row, const char *state) {
    const char *host = dict_string(row, "host");
    const char *reached = dict_string(row, "address");
    guint16 port = (guint16)dict_number(row, "port");
    Address address;
    g_autofree char *number = g_strdup_printf("%u", port);
    g_autofree char *rule = rule_suggest(host, port);
    const Clause *clause = verdict_for_name(rules, host, port).clause;
    const char *alias = clause ? dict_string(clause->source, "alias") : NULL;
    if (address_parse(host, &address) && address_classify(&address) == ADDRESS_LOOPBACK) {
        if (str_equal(state, "used"))
            suggestion_add(suggestions, "host-port", number, state);
        return;
    }
    if (rules_inspect(rules, host, port))
        web_rules_suggest(suggestions, rules, host, port);
    else
        suggestion_add(suggestions, "allow", alias ? alias : rule, state);
    if (!alias && reached && address_parse(reached, &address) &&
        (address_classify(&address) != ADDRESS_PUBLIC || address_is_own(&address) ||
         str_equal(dict_string(row, "reason"), "private"))) {
        g_autofree char *grant = rule_suggest(reached, port);
        suggestion_add(suggestions, "allow", grant, state);
    }
}

/* What a rule or a person refused on purpose is not suggested. */
GVariant *hosts_suggest(Sandbox *sandbox) {
    g_autoptr(GVariant) described = g_variant_ref_sink(hosts_describe(sandbox));
    g_autoptr(GPtrArray) rows = dicts_unpack(described);
    g_autoptr(GPtrArray) suggestions = dicts_new();
    g_autoptr(Rules) rules = rules_in_force(sandbox);
    for (const char *const *state = STRV("used", "blocked"); *state; state++) {
        for (unsigned i = 0; i < rows->len; i++) {
            GVariant *row = rows->pdata[i];
            const char *reason = dict_string(row, "reason");
            bool used = !str_equal(dict_string(row, "verdict"), "deny");
            bool lacked = !used && reason &&
                          g_strv_contains(STRV("unlisted", "private", "unanswered", "no-network", "fake-ip"), reason) &&
                          (dict_number(row, "port") != 0 || !host_has_port(rows, dict_string(row, "host")));
            if ((str_equal(*state, "used") ? used : lacked) && !str_equal(dict_string(row, "host"), OTHER_HOSTS))
                row_suggest(suggestions, rules, row, *state);
        }
    }
    return dicts_pack(suggestions);
}
