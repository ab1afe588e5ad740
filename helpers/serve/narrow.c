#include "helpers/serve/narrow.h"

#include "common/client/daemon.h"
#include "common/rules/rule.h"
#include "common/rules/web-rule.h"
#include "helpers/serve/box.h"

#define ALL_TRAFFIC "0.0.0.0/0"

static const Member network_members[] = {
    {"allowOut", json_type_array}, {"denyOut", json_type_array}, {"allowPublicTraffic", json_type_boolean}, {NULL}};

bool narrowing_read(Narrowing *narrowing, json_object *request, GError **error) {
    json_object *network = member_get(request, "network");
    *narrowing = (Narrowing){list_new(), list_new()};
    if (!members_check(network, network_members, error))
        return false;
    if (!member_strings(network, "denyOut", narrowing->denied, error))
        return false;
    if (!member_strings(network, "allowOut", narrowing->allowed, error))
        return false;
    narrowing->only_allowed =
        !member_flag(request, "allow_internet_access", true) || list_has(narrowing->denied, ALL_TRAFFIC);
    /* In E2B, what is allowed beats what is denied. */
    if (list_has(narrowing->allowed, ALL_TRAFFIC))
        return error_set(error, ERROR_DENIED,
                         "allowOut cannot have all traffic: the server's template sets the network");
    for (unsigned i = narrowing->denied->len; narrowing->only_allowed && i-- > 0;)
        if (g_strv_contains(STRV(ALL_TRAFFIC, "::/0"), narrowing->denied->pdata[i]))
            g_ptr_array_remove_index(narrowing->denied, i);
    return true;
}

void narrowing_clear(Narrowing *narrowing) {
    g_clear_pointer(&narrowing->denied, g_ptr_array_unref);
    g_clear_pointer(&narrowing->allowed, g_ptr_array_unref);
}

/* What the sandbox has, and the changes to that. */
typedef struct {
    GArray *wanted; /* of Rule */
    bool is_open;
    GArray *whole;   /* the hosts that it may reach with any request */
    GArray *limited; /* and those that it has request rules for */
    GArray *kept;    /* the hosts of the rules and secrets that stay */
    GArray *lifted;  /* and of those that go, although they also restrict their hosts */
    GPtrArray *revoked;
    GPtrArray *added;
    GPtrArray *denials; /* these two always stay */
    GPtrArray *questions;
} Comparison;

static void comparison_clear(Comparison *comparison) {
    g_array_unref(comparison->wanted);
    g_array_unref(comparison->whole);
    g_array_unref(comparison->limited);
    g_array_unref(comparison->kept);
    g_array_unref(comparison->lifted);
    g_ptr_array_unref(comparison->denials);
    g_ptr_array_unref(comparison->questions);
    g_ptr_array_unref(comparison->revoked);
    g_ptr_array_unref(comparison->added);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Comparison, comparison_clear)

static GArray *rules_new(void) {
    return g_array_new(false, false, sizeof(Rule));
}

/* Whatever their ports. */
static bool rule_covers(const Rule *outer, const Rule *inner) {
    if (outer->kind == RULE_RANGE || inner->kind == RULE_RANGE)
        return outer->kind == inner->kind && outer->range.bits <= inner->range.bits &&
               range_contains(&outer->range, &inner->range.base);
    if (inner->kind == RULE_HOST)
        return rule_has_name(outer, inner->host);
    return outer->kind == RULE_SUBDOMAINS && (str_equal(outer->host, inner->host) || rule_has_name(outer, inner->host));
}

static bool rules_cover(GArray *rules, const Rule *inner) {
    for (unsigned i = 0; i < rules->len; i++)
        if (rule_covers(&g_array_index(rules, Rule, i), inner))
            return true;
    return false;
}

static bool rules_overlap(GArray *rules, const Rule *other) {
    for (unsigned i = 0; i < rules->len; i++)
        if (rule_covers(other, &g_array_index(rules, Rule, i)))
            return true;
    return rules_cover(rules, other);
}

static void allowance_compare(Comparison *comparison, GVariant *row) {
    const char *text = dict_string(row, "value");
    bool is_push = str_equal(dict_string(row, "kind"), "allow-push");
    bool has_path = is_push || web_rule_is_meant(text);
    /* A registry is read-only. */
    bool is_limited = has_path || (dict_has(row, "note") && dict_string(row, "note")[0] == '@');
    g_auto(WebRule) web = {0};
    Rule host;
    if (!(has_path ? (is_push ? push_rule_parse : web_rule_parse)(text, &host, &web, NULL)
                   : rule_parse(text, &host, NULL))) {
        list_add_unique(comparison->revoked, text);
        return;
    }
    if (is_limited)
        g_array_append_val(comparison->limited, host);
    else if (host.kind == RULE_SUBDOMAINS && (host.any_port || host.port == 0))
        g_array_append_val(comparison->whole, host);
    if (rules_cover(comparison->wanted, &host)) {
        g_array_append_val(comparison->kept, host);
        return;
    }
    list_add_unique(comparison->revoked, text);
    if (is_limited)
        g_array_append_val(comparison->lifted, host);
}

/* A secret allows its hosts, so it stays only if all of them are wanted. */
static void secret_compare(Comparison *comparison, const char *name, GPtrArray *secrets) {
    g_autoptr(GArray) hosts = rules_new();
    bool is_wanted = true;
    for (unsigned i = 0; i < secrets->len; i++) {
        g_auto(GStrv) texts = dict_strings(secrets->pdata[i], "hosts");
        for (char **text = texts; *text && str_equal(dict_string(secrets->pdata[i], "name"), name); text++) {
            Rule host;
            bool is_parsed = rule_parse(*text, &host, NULL);
            is_wanted = is_wanted && is_parsed && rules_cover(comparison->wanted, &host);
            g_array_append_vals(hosts, &host, is_parsed);
        }
    }
    is_wanted = is_wanted && hosts->len > 0;
    g_array_append_vals(comparison->limited, hosts->data, hosts->len);
    g_array_append_vals(is_wanted ? comparison->kept : comparison->lifted, hosts->data, hosts->len);
    if (!is_wanted)
        list_add_unique(comparison->revoked, name);
}

static bool policy_compare(Comparison *comparison, GVariant *sandbox, GError **error) {
    g_autoptr(GVariant) policy = sandbox_call(sandbox, "ListPolicy", NULL, NULL, NULL, error);
    g_autoptr(GVariant) stored = policy ? manager_call("ListSecrets", NULL, NULL, NULL, error) : NULL;
    if (!stored)
        return false;
    g_autoptr(GPtrArray) rows = dicts_unpack(policy);
    g_autoptr(GPtrArray) secrets = dicts_unpack(stored);
    for (unsigned i = 0; i < rows->len; i++) {
        const char *kind = dict_string(rows->pdata[i], "kind");
        const char *value = dict_string(rows->pdata[i], "value");
        if (str_equal(kind, "network"))
            comparison->is_open = str_equal(value, "open");
        else if (str_equal(kind, "allow") || str_equal(kind, "allow-push"))
            allowance_compare(comparison, rows->pdata[i]);
        else if (str_equal(kind, "deny") || str_equal(kind, "ask"))
            list_add_unique(str_equal(kind, "deny") ? comparison->denials : comparison->questions, value);
        else if (str_equal(kind, "host-port"))
            list_add_unique(comparison->revoked, value);
        else if (str_equal(kind, "secret"))
            secret_compare(comparison, value, secrets);
    }
    return true;
}

/* A rule is added only where it can't reach further than the wildcard or the open network that it replaces. */
static bool wish_grant(Comparison *comparison, const Rule *wish, GError **error) {
    bool is_plain = (wish->kind != RULE_RANGE || range_classify(&wish->range) == ADDRESS_PUBLIC) && wish->port == 0 &&
                    !wish->any_port && !rules_overlap(comparison->limited, wish);
    g_autofree char *text = rule_format(wish);
    if (rules_overlap(comparison->lifted, wish))
        return error_set(error, ERROR_DENIED,
                         "allowOut has %s, which shares a rule or a secret of the server's template with other hosts: "
                         "allow all of them, or none",
                         text);
    if (is_plain && (comparison->is_open || rules_cover(comparison->whole, wish)))
        list_add(comparison->added, text);
    else if (!rules_overlap(comparison->kept, wish))
        return error_set(error, ERROR_DENIED,
                         "allowOut has %s, which the server's template does not allow: add it to the --template of "
                         "`sandboxctl serve`",
                         text);
    return true;
}

static GVariant *value_texts_if_any(GPtrArray *list) {
    return list->len > 0 ? value_texts(list_strv(list)) : NULL;
}

/* Revoking goes by a rule's text alone, so one of another kind that is spelled alike has to be added again. */
static GVariant *value_revoked_too(const Comparison *comparison, GPtrArray *rules) {
    g_autoptr(GPtrArray) alike = list_new();
    for (unsigned i = 0; i < rules->len; i++)
        if (list_has(comparison->revoked, rules->pdata[i]))
            list_add(alike, rules->pdata[i]);
    return value_texts_if_any(alike);
}

static bool others_revoke(const Narrowing *narrowing, GVariant *sandbox, GError **error) {
    g_auto(Comparison) comparison = {rules_new(), false,      rules_new(), rules_new(), rules_new(),
                                     rules_new(), list_new(), list_new(),  list_new(),  list_new()};
    g_array_set_size(comparison.wanted, narrowing->allowed->len);
    for (unsigned i = 0; i < narrowing->allowed->len; i++)
        if (!rule_parse(narrowing->allowed->pdata[i], &g_array_index(comparison.wanted, Rule, i), error))
            return error_prefix(error, "allowOut: ");
    if (!policy_compare(&comparison, sandbox, error))
        return false;
    for (unsigned i = 0; i < comparison.wanted->len; i++)
        if (!wish_grant(&comparison, &g_array_index(comparison.wanted, Rule, i), error))
            return false;
    /* Unless all else is denied, allowOut takes nothing away. */
    if (!narrowing->only_allowed)
        return true;
    bool is_offline = comparison.wanted->len == 0 || str_equal(dict_string(sandbox, "network"), "none");
    GVariant *options = dict_new("network", value_text(is_offline ? "none" : "allowlist"),   //
                                 "revoke", value_texts_if_any(comparison.revoked),           //
                                 "allow", value_texts_if_any(comparison.added),              //
                                 "deny", value_revoked_too(&comparison, comparison.denials), //
                                 "ask", value_revoked_too(&comparison, comparison.questions), NULL);
    return sandbox_tell(sandbox, "Set", options, error);
}

bool narrowing_apply(const Narrowing *narrowing, GVariant *sandbox, GError **error) {
    if ((narrowing->only_allowed || narrowing->allowed->len > 0) && !others_revoke(narrowing, sandbox, error))
        return false;
    if (narrowing->denied->len == 0)
        return true;
    return sandbox_tell(sandbox, "Set", dict_new("deny", value_texts_if_any(narrowing->denied), NULL), error);
}
