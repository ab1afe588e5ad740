#include "service/ops/explain.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "common/rules/resolve.h"
#include "common/rules/search.h"
#include "common/rules/web-verdict.h"
#include "service/model/project.h"
#include "service/model/rules.h"
#include "service/model/workers.h"
#include "service/net/network.h"
#include "service/net/rules.h"
#include "service/policy/admission.h"
#include "service/policy/limits.h"
#include "service/policy/policy.h"

#define RESOLVER_PATIENCE (5 * SECONDS)
#define PATH_PATIENCE (30 * SECONDS)

static void row_add(GPtrArray *rows, const char *kind, const char *value, const char *origin, const char *note) {
    dicts_add(rows, dict_new("kind", value_text(kind), "value", value_bytes(value), "origin",
                             value_text(origin ? origin : "default"), "note", value_text(note), NULL));
}

static void admin_rows_add(GPtrArray *rows, bool with_ceilings) {
    static const char *const keys[][2] = {{"Deny", "deny"},
                                          {"AllowOnly", "allow-only"},
                                          {"NeverShare", "never-share"},
                                          {"Templates", "template"},
                                          {"Images", "images"},
                                          {"AdminOnly", "admin-only"},
                                          {"Forbid", "forbid"},
                                          {"UserSandboxes", "user-sandboxes"},
                                          {"UserMemoryMax", "user-memory"},
                                          {"UserTasksMax", "user-tasks"},
                                          {"UserDiskMax", "user-disk"},
                                          {"UserAuditMax", "user-audit"},
                                          {"WarmSandboxes", "warm-sandboxes"},
                                          {"WarmTime", "warm-time"},
                                          {"TrashTime", "trash-time"},
                                          {"StandInRange", "stand-in-range"},
                                          {"MinimumIsolation", "minimum-isolation"},
                                          {"VmKernel", "vm-kernel"},
                                          {"VmAccelerator", "vm-accelerator"}};
    for (size_t i = 0; i < G_N_ELEMENTS(keys) + (with_ceilings ? SETTINGS : 0); i++) {
        size_t setting = i - G_N_ELEMENTS(keys);
        bool listed = i < G_N_ELEMENTS(keys);
        g_autoptr(GPtrArray) values = policy_values(listed ? keys[i][0] : STRV(SETTING_FILE_KEYS)[setting]);
        for (unsigned j = 0; j < values->len; j++)
            row_add(rows, listed ? keys[i][1] : SETTING_NAMES[setting], dict_string(values->pdata[j], "value"),
                    dict_string(values->pdata[j], "origin"), listed ? NULL : "at most");
    }
    if (policy_problem())
        row_add(rows, "problem", policy_problem(), "the policy's files", "not in force");
}

static char *rule_note(const Sandbox *sandbox, const Rules *rules, GVariant *rule) {
    guint64 until = dict_number(rule, "until");
    guint64 left = until - MIN(until, (guint64)g_get_real_time());
    g_autofree char *span = timespan_format((left + SECONDS - 1) / SECONDS * SECONDS);
    char *barred = rule_barred(sandbox, rules, rule);
    return barred                             ? barred
           : until                            ? g_strconcat("for ", span, NULL)
           : dict_flag(rule, "until-stopped") ? g_strdup("until it stops")
                                              : g_strdup(dict_string(rule, "alias"));
}

static void network_rows_add(GPtrArray *rows, const Sandbox *sandbox, const Plan *plan, GVariant *origins) {
    g_autoptr(Rules) rules = rules_in_force(sandbox);
    g_autoptr(GPtrArray) own = rules_own(sandbox);
    g_autofree char *withheld = plan_mode(plan) == MODE_OPEN ? weakening_withheld(sandbox, "open-network") : NULL;
    g_autoptr(GVariant) proxy = proxy_in_force(sandbox);
    g_autofree char *place = proxy_describe(proxy);
    row_add(rows, "network", MODE_NAMES[rules->mode], dict_string(origins, "network"), withheld);
    for (unsigned i = 0; i < own->len; i++) {
        g_autofree char *note = rule_note(sandbox, rules, own->pdata[i]);
        row_add(rows, dict_string(own->pdata[i], "kind"), dict_string(own->pdata[i], "rule"),
                dict_string(own->pdata[i], "origin"), note);
    }
    if (place)
        row_add(rows, "proxy", place, dict_string(proxy, "origin"), NULL);
}

static void extra_row_add(GPtrArray *rows, const Sandbox *sandbox, const char *kind, const char *value,
                          const char *weakening) {
    g_autoptr(GPtrArray) weakenings = sandbox_weakenings(sandbox);
    g_autofree char *withheld = list_has(weakenings, weakening) ? weakening_withheld(sandbox, weakening) : NULL;
    row_add(rows, kind, value, ORIGIN_COMMAND, withheld);
}

static void extras_rows_add(GPtrArray *rows, const Sandbox *sandbox, const Plan *plan) {
    for (const char *const *path = list_strv(plan->devices); *path; path++)
        extra_row_add(rows, sandbox, "device", *path, "devices");
    if (plan->gpu)
        extra_row_add(rows, sandbox, "gpu", "yes", "gpu");
    if (plan->allows_32_bit)
        extra_row_add(rows, sandbox, "allow-32-bit", "yes", "32-bit");
    if (plan->nested)
        extra_row_add(rows, sandbox, "nested", "yes", "nested");
}

GVariant *explain_rules(const Sandbox *sandbox) {
    g_autoptr(GPtrArray) rows = dicts_new();
    admin_rows_add(rows, !sandbox);
    if (!sandbox)
        return dicts_pack(rows);
    const Plan *plan = sandbox->record->plan;
    GVariant *origins = sandbox->record->origins;

    network_rows_add(rows, sandbox, plan, origins);
    row_add(rows, "isolation", ISOLATION_NAMES[plan_isolation(plan)], dict_string(origins, "isolation"), NULL);
    if (plan->containers)
        row_add(rows, "containers", "yes", dict_string(origins, "containers"), NULL);
    extras_rows_add(rows, sandbox, plan);
    for (unsigned i = 0; i < plan->shares->len; i++) {
        const Share *share = plan->shares->pdata[i];
        const char *path = share->path;
        bool copied = sandbox_is_reviewed(sandbox) && path_within(path, sandbox_workspace(sandbox));
        row_add(rows, share->writable ? "read-write" : "read-only", path, share->origin,
                copied ? "a reviewed copy" : NULL);
    }
    for (Setting setting = 0; setting < SETTINGS; setting++) {
        guint64 value = sandbox_setting(sandbox, setting);
        g_autofree char *shown = setting_format(setting, value);
        g_autofree char *ceiling = value < sandbox_own_setting(sandbox, setting)
                                       ? policy_origin(STRV(SETTING_FILE_KEYS)[setting], NULL)
                                       : NULL;
        row_add(rows, SETTING_NAMES[setting], shown, ceiling ? ceiling : dict_string(origins, SETTING_NAMES[setting]),
                NULL);
    }
    return dicts_pack(rows);
}

static GVariant *owner_ask(const Sandbox *sandbox, const char *job, GVariant *details, gint64 timeout, GError **error) {
    g_autoptr(GVariant) held = g_variant_ref_sink(details);
    GVariant *request = dict_with(held, "uid", value_number(sandbox->owner), NULL);
    return workers_run(&(Job){.name = job, .user = sandbox->owner, .request = request, .timeout = timeout}, error);
}

static GVariant *path_explain(const Sandbox *sandbox, const char *given, const char *directory, GError **error) {

    const char *home = sandbox_home(sandbox);
    bool at_home = str_equal(given, "~") || g_str_has_prefix(given, "~/");
    const char *base = at_home                    ? home
                       : given[0] == '/'          ? ""
                       : path_is_clean(directory) ? directory
                                                  : sandbox_workspace(sandbox);
    g_autofree char *path = g_strconcat(base, "/", given + at_home, NULL);
    if (strlen(path) >= PATH_MAX) {
        error_format(error, ERROR_LIMIT, "the path is too long");
        return NULL;
    }
    g_autoptr(GVariant) reply =
        owner_ask(sandbox, "explain-path",
                  dict_new("path", value_bytes(path), "home", value_bytes(home), "plan",
                           coded_encode(sandbox->record->plan), "project", project_about(sandbox), "image",
                           value_flag(sandbox->record->image != NULL), "policy", policy_for_workers(), NULL),
                  PATH_PATIENCE, error);
    bool allowed = !str_equal(dict_string(reply, "access"), "none");
    return reply ? dict_with(reply, "allowed", value_flag(allowed), "verdict", value_text(allowed ? "allow" : "deny"),
                             NULL)
                 : NULL;
}

static GVariant *verdict_describe(Verdict verdict, const char *host, guint16 port, const char *address) {
    GVariant *rule = verdict.clause ? verdict.clause->source : NULL;
    Address parsed;
    bool loopback = address_parse(host, &parsed) && address_classify(&parsed) == ADDRESS_LOOPBACK;
    bool lacks_rule = str_equal(verdict.reason, "unlisted") || str_equal(verdict.reason, "private");
    g_autofree char *ceiling = str_equal(verdict.reason, "policy") && !rule ? policy_origin("AllowOnly", NULL) : NULL;
    g_autofree char *needed = lacks_rule && !loopback ? rule_suggest(address ? address : host, port) : NULL;
    const char *why = ceiling                  ? "it is not in the administrator's AllowOnly="
                      : lacks_rule && loopback ? "localhost inside is the sandbox itself; --host-port passes a port"
                      : verdict.outcome == OUTCOME_DENY            ? reason_explain(verdict.reason)
                      : verdict.outcome == OUTCOME_ASK             ? "no rule allows it, so the owner would be asked"
                      : dict_has(rule, "secret")                   ? "it is a secret's host"
                      : verdict.clause && verdict.clause->web.path ? "a rule allows some requests to it"
                      : rule                                       ? "a rule allows it"
                                                                   : "the network is open";
    return dict_new("allowed", value_flag(verdict.outcome == OUTCOME_ALLOW), "verdict",
                    value_text(OUTCOME_NAMES[verdict.outcome]), "host", value_text(host), "port", value_number(port),
                    "address", value_text(address), "reason", value_text(verdict.reason), "explanation",
                    value_text(why), "rule", value_text(dict_string(rule, "rule")), "origin",
                    value_text(rule ? dict_string(rule, "origin") : ceiling), "needs", value_text(needed), NULL);
}

/* As in the gateway, a name is looked up only once it is allowed, and one allowed answer is enough. */
static GVariant *name_explain(const Sandbox *sandbox, const Rules *rules, const char *written, guint16 port) {
    g_autoptr(GVariant) described = g_variant_ref_sink(rules_describe(sandbox));
    GVariant *details = dict_with(described, "name", value_text(written), "port", value_number(port), NULL);
    g_autoptr(GVariant) reply = owner_ask(sandbox, "resolve", details, RESOLVER_PATIENCE, NULL);
    g_autofree char *full = dict_string(reply, "full-name") ? host_normalize(dict_string(reply, "full-name")) : NULL;
    const char *name = full ? full : written;
    Verdict verdict = search_verdict(rules, name, full ? written : NULL, port);
    g_auto(GStrv) answers = dict_strings(reply, "addresses");
    Verdict first = verdict;
    for (char **text = answers; *text; text++) {
        Address address = {0};
        address_parse(*text, &address);
        Verdict answer = dict_flag(reply, "fake")
                             ? verdict_for_fake_answer(rules, name, &address, port)
                             : verdict_for_answer(rules, name, &address, address_is_own(&address), port);
        if (answer.outcome == OUTCOME_ALLOW)
            return verdict_describe(verdict, name, port, *text);
        first = text == answers ? answer : first;
    }
    return verdict_describe(first, name, port, answers[0]);
}

/* METHOD HOST/PATH. The refs of a push are not known, so it counts as covered only by a rule for the whole repository.
 */
static GVariant *request_explain(const Rules *rules, const char *target, GError **error) {
    g_autofree char *method = g_ascii_strup(target, (gssize)strcspn(target, " \t"));
    const char *place = target + strlen(method) + strspn(target + strlen(method), " \t");
    g_autofree char *name = g_strndup(place, strcspn(place, "/"));
    g_auto(WebPath) path = {0};
    Rule host;
    if (strpbrk(method, ",*") || !rule_parse(name, &host, NULL) || host.kind != RULE_HOST || host.any_port) {
        error_format(error, ERROR_INVALID,
                     "a request is one method, a host and a path, such as 'GET example.com/v1/models'");
        return NULL;
    }
    WebRequest request = {host.host, host.port ? host.port : 443, method, &path};
    Verdict verdict = !rules_inspect(rules, request.host, request.port)
                          ? verdict_for_name(rules, request.host, request.port)
                      : web_path_parse(place[strlen(name)] ? place + strlen(name) : "/", &path)
                          ? verdict_for_request(rules, &request)
                          : (Verdict){OUTCOME_DENY, "ambiguous-path"};
    g_autoptr(GVariant) described = g_variant_ref_sink(verdict_describe(verdict, request.host, request.port, NULL));
    bool lacks_rule = str_equal(verdict.reason, "unlisted-request") || str_equal(verdict.reason, "read-only");
    g_autofree char *needs = lacks_rule ? request_suggest(&request, NULL) : NULL;
    return dict_with(described, "method", value_text(method), "needs", value_text(needs), "explanation",
                     value_text(verdict.outcome == OUTCOME_ASK && path.resolved ? "the owner would be asked"
                                : verdict.outcome == OUTCOME_ALLOW && verdict.clause && verdict.clause->web.path
                                    ? "a rule allows it"
                                    : NULL),
                     NULL);
}

GVariant *explain_target(Sandbox *sandbox, const char *target, const Request *request, GError **error) {
    g_autofree char *shown = text_quote(target);
    Rule rule;
    if (!sandbox_check_usable(sandbox, error))
        return NULL;
    if (*target && strchr("/.~", *target))
        return path_explain(sandbox, target, dict_string(request->options, "directory"), error);
    g_autoptr(Rules) rules = rules_in_force(sandbox);
    if (web_rule_is_meant(target))
        return request_explain(rules, target, error);
    if (!rule_parse(target, &rule, NULL) || rule.any_port || rule.kind == RULE_SUBDOMAINS ||
        (rule.kind == RULE_RANGE && rule.range.bits < 128)) {
        error_format(error, ERROR_INVALID,
                     "%s is neither one host and port, such as example.com:443, nor a path that starts with /, ./ or ~",
                     shown);
        return NULL;
    }
    guint16 port = rule.port ? rule.port : 443;
    if (rule.kind == RULE_HOST && !str_equal(rule.host, "localhost"))
        return name_explain(sandbox, rules, rule.host, port);
    if (rule.kind == RULE_HOST)
        range_parse("127.0.0.1", &rule.range);
    g_autofree char *host = address_format(&rule.range.base);
    Range stand_ins = network_stand_in_range(sandbox);
    if (range_contains(&stand_ins, &rule.range.base))
        return verdict_describe((Verdict){OUTCOME_DENY, "stand-in"}, host, port, NULL);
    return verdict_describe(verdict_for_address(rules, &rule.range.base, address_is_own(&rule.range.base), port), host,
                            port, NULL);
}
