#include "service/net/rules.h"

#include "common/protocol/layout.h"
#include "common/rules/proxy.h"
#include "service/model/rules.h"
#include "service/net/network.h"
#include "service/policy/admission.h"
#include "service/policy/policy.h"
#include "service/secrets/lending.h"
#include "service/secrets/vault.h"

#define NOTICES_LIMIT 16

/* Returns whether the key is set. */
static bool admin_rules_add(GPtrArray *rules, const char *key, const char *kind) {
    g_autoptr(GPtrArray) values = policy_values(key);
    for (unsigned i = 0; i < values->len; i++) {
        const char *rule = dict_string(values->pdata[i], "value");
        if (!str_equal(rule, "none"))
            dicts_add(rules,
                      dict_new("kind", value_text(kind), "rule", value_text(rule), "origin",
                               value_text(dict_string(values->pdata[i], "origin")), "admin", value_flag(true), NULL));
    }
    return values->len > 0;
}

static char *rule_withheld(const Sandbox *sandbox, GVariant *rule) {
    return weakening_of_rule(rule) ? weakening_withheld(sandbox, weakening_of_rule(rule)) : NULL;
}

Mode mode_in_force(const Sandbox *sandbox) {
    const Plan *plan = sandbox->record->plan;
    g_autofree char *closed = plan_mode(plan) == MODE_OPEN ? weakening_withheld(sandbox, "open-network") : NULL;
    return closed ? MODE_ALLOWLIST : plan_mode(plan);
}

GVariant *rules_describe(const Sandbox *sandbox) {
    g_autoptr(GPtrArray) rules = rules_own(sandbox);
    for (unsigned i = rules->len; i-- > 0;) {
        g_autofree char *withheld = rule_withheld(sandbox, rules->pdata[i]);
        const char *kind = dict_string(rules->pdata[i], "kind");
        if (str_equal(kind, "secret"))
            lending_add_rules(sandbox, rules->pdata[i], rules);
        if (withheld || g_strv_contains(STRV("publish", "secret", "ssh-key"), kind))
            g_ptr_array_remove_index(rules, i);
    }
    admin_rules_add(rules, "Deny", "deny");
    bool ceiling = admin_rules_add(rules, "AllowOnly", "allow-only");
    return dict_new("network", value_text(MODE_NAMES[mode_in_force(sandbox)]), "ceiling", value_flag(ceiling), "rules",
                    dicts_pack(rules), "rules-version", value_number(RULES_VERSION_PLAIN), NULL);
}

Rules *rules_in_force(const Sandbox *sandbox) {
    g_autoptr(GVariant) described = g_variant_ref_sink(rules_describe(sandbox));
    g_autoptr(GVariant) nothing = g_variant_ref_sink(dict_new("network", value_text("none"), NULL));
    Rules *rules = rules_parse(described, NULL);
    return rules ? rules : rules_parse(nothing, NULL);
}

static Verdict rule_verdict(const Rules *rules, const Rule *rule, guint16 port) {
    return rule->kind == RULE_HOST ? verdict_for_name(rules, rule->host, port)
                                   : verdict_for_address(rules, &rule->range.base, false, port);
}

/* Of a wildcard or a range, a part may be left. A rule for private addresses counts for names that resolve to them. */
static char *host_barred(const Sandbox *sandbox, const Rules *rules, GVariant *rule) {
    g_auto(Clause) clause = {0};
    if (!clause_parse(rule, &clause, NULL))
        return NULL;
    Rule parsed = clause.rule;
    Range stand_ins = network_stand_in_range(sandbox);
    if (clause.role != ROLE_DENY && parsed.kind == RULE_RANGE && parsed.range.bits >= stand_ins.bits &&
        range_contains(&stand_ins, &parsed.range.base) && range_classify(&parsed.range) == ADDRESS_PUBLIC)
        return g_strdup(reason_explain("stand-in"));
    if (clause.role == ROLE_DENY || parsed.kind == RULE_SUBDOMAINS ||
        (parsed.kind == RULE_RANGE && parsed.range.bits < 128))
        return NULL;
    Verdict verdict = rule_verdict(rules, &parsed, parsed.port || parsed.any_port ? parsed.port : 443);
    if (verdict.outcome != OUTCOME_DENY || str_equal(verdict.reason, "unlisted") ||
        (!parsed.port && !parsed.any_port && rule_verdict(rules, &parsed, 80).outcome != OUTCOME_DENY))
        return NULL;
    g_autofree char *origin =
        verdict.clause ? g_strdup(dict_string(verdict.clause->source, "origin")) : policy_origin("AllowOnly", NULL);
    return origin && !str_equal(verdict.reason, "no-network")
               ? g_strdup_printf("%s (%s)", reason_explain(verdict.reason), origin)
               : g_strdup(reason_explain(verdict.reason));
}

char *rule_barred(const Sandbox *sandbox, const Rules *rules, GVariant *rule) {
    char *why = rule_withheld(sandbox, rule);
    if (why || !str_equal(dict_string(rule, "kind"), "secret"))
        return why ? why : host_barred(sandbox, rules, rule);
    g_autoptr(GPtrArray) hosts = dicts_new();
    g_autoptr(GError) missing = NULL;
    if (!vault_check(sandbox->owner, dict_string(rule, "rule"), &missing))
        return g_strdup(missing->message);
    lending_add_rules(sandbox, rule, hosts);
    for (unsigned i = 0; i < hosts->len && (i == 0 || why); i++) {
        g_free(why);
        why = host_barred(sandbox, rules, hosts->pdata[i]);
    }
    return why;
}

void rules_warn(const Sandbox *sandbox, GPtrArray *which, GPtrArray *notices) {
    g_autoptr(Rules) rules = rules_in_force(sandbox);
    for (unsigned i = 0; i < which->len && notices->len < NOTICES_LIMIT; i++) {
        g_autofree char *why = rule_barred(sandbox, rules, which->pdata[i]);
        /* Whoever switches the network off knows what becomes of the template's rules. */
        bool expected = rules->mode == MODE_NONE && !str_equal(dict_string(which->pdata[i], "origin"), ORIGIN_COMMAND);
        if (why && !expected)
            g_ptr_array_add(notices,
                            g_strdup_printf("%s stays blocked: %s", dict_string(which->pdata[i], "rule"), why));
    }
}

GVariant *proxy_in_force(const Sandbox *sandbox) {
    g_autoptr(GPtrArray) proxy = policy_values("Proxy");
    g_autoptr(GPtrArray) exceptions = policy_values("NoProxy");
    g_autoptr(GString) bypass = g_string_new(NULL);
    if (proxy->len == 0)
        return g_variant_ref_sink(sandbox->record->proxy ? sandbox->record->proxy : dict_new(NULL));
    for (unsigned i = 0; i < exceptions->len; i++)
        g_string_append_printf(bypass, "%s,", dict_string(exceptions->pdata[i], "value"));
    return g_variant_ref_sink(
        dict_new("url", value_bytes(dict_string(proxy->pdata[0], "value")), "bypass", value_text(bypass->str), "origin",
                 value_text(dict_string(proxy->pdata[0], "origin")), "admin", value_flag(true), NULL));
}

char *proxy_describe(GVariant *proxy) {
    g_autoptr(Proxy) parsed = dict_has(proxy, "url") ? proxy_parse(dict_string(proxy, "url"), NULL, NULL) : NULL;
    return parsed ? host_with_port(parsed->host, parsed->port) : NULL;
}

static const char *variable_get(GStrv env, const char *lower, const char *upper) {
    const char *value = g_environ_getenv(env, lower);
    value = value && *value ? value : g_environ_getenv(env, upper);
    return value && *value ? value : NULL;
}

bool proxy_adopt(Sandbox *sandbox, GVariant *options, GPtrArray *notices) {
    g_auto(GStrv) env = dict_strings(options, "caller-env");
    const char *url = variable_get(env, "https_proxy", "HTTPS_PROXY");
    const char *bypass = variable_get(env, "no_proxy", "NO_PROXY");
    g_autoptr(GError) error = NULL;
    g_autoptr(Proxy) parsed = url ? proxy_parse(url, bypass, &error) : NULL;
    GVariant *before = sandbox->record->proxy;
    g_autoptr(GVariant) after =
        g_variant_ref_sink(parsed ? dict_new("url", value_bytes(url), "bypass", value_text(bypass), "origin",
                                             value_text("your https_proxy"), NULL)
                                  : dict_new(NULL));
    if (error)
        g_ptr_array_add(notices, g_strconcat("your https_proxy is not used: ", error->message, NULL));
    if (!dict_has(options, "caller-env") || (before ? g_variant_equal(before, after) : !parsed))
        return false;
    value_set(&sandbox->record->proxy, after);
    return true;
}
