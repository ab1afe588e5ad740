#include "service/ops/change.h"

#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "service/lifecycle/timers.h"
#include "service/model/audit.h"
#include "service/model/labels.h"
#include "service/model/rules.h"
#include "service/model/store.h"
#include "service/model/usage.h"
#include "service/net/network.h"
#include "service/net/ports.h"
#include "service/net/rules.h"
#include "service/ops/image-roots.h"
#include "service/ops/isolate.h"
#include "service/ops/move.h"
#include "service/ops/planner.h"
#include "service/ops/reconfigure.h"
#include "service/ops/replan.h"
#include "service/policy/admission.h"
#include "service/policy/limits.h"
#include "service/policy/policy.h"
#include "service/secrets/lending.h"

/* What a change can touch in the record. The rest may have moved on while it waited. */
#define CHANGED_KEYS                                                                                                   \
    STRV("plan", "settings", "origins", "project", "template", "withdrawn", "pending", "options", "labels")
#define UNSET_LABEL "label="

static void record_restore(Sandbox *sandbox, const Record *before) {
    coded_assign(sandbox->record, before, CHANGED_KEYS);
}

static bool record_enforce(Sandbox *sandbox, bool network, GError **error) {
    if (!limits_apply(sandbox, error) || !store_save(sandbox, error))
        return false;
    if (network)
        return network_sync(sandbox, error);
    return true;
}

static void change_undo(Sandbox *sandbox, const Record *before, bool network) {
    record_restore(sandbox, before);
    limits_apply(sandbox, NULL);
    store_save(sandbox, NULL);
    if (network)
        network_sync(sandbox, NULL);
}

bool change_commit(Sandbox *sandbox, const Record *before, bool network, GError **error) {
    usage_touch(sandbox);
    if (!record_enforce(sandbox, network, error)) {
        change_undo(sandbox, before, network);
        return false;
    }
    usage_wake_monitor(sandbox);
    timers_sync(sandbox);
    return true;
}

static guint16 published_port(GVariant *rule) {
    guint16 ports[2] = {0};
    if (str_equal(dict_string(rule, "kind"), "publish"))
        publication_parse(dict_string(rule, "rule"), &ports[0], &ports[1], NULL);
    return ports[1];
}

/* The owner's last word on a rule replaces their earlier one. It goes first, which for a port is what counts. */
static void rules_put(GPtrArray *rules, GVariant *added) {
    guint16 port = published_port(added);
    for (unsigned i = rules->len; i-- > 0;) {
        GVariant *rule = rules->pdata[i];
        bool same = true;
        for (const char *const *key = STRV("rule", "kind", "origin", "alias"); same && *key; key++)
            same = str_equal(dict_string(rule, *key), dict_string(added, *key));
        if (same || (port != 0 && port == published_port(rule)))
            g_ptr_array_remove_index(rules, i);
    }
    g_ptr_array_insert(rules, port ? 0 : -1, g_variant_ref_sink(added));
}

static bool rule_is_meant(GVariant *rule, const char *text) {
    const char *kind = dict_string(rule, "kind");
    g_autofree char *settled =
        str_equal(kind, "publish") ? NULL : rule_settle(str_equal(kind, "host-port") ? "allow" : kind, text, NULL);
    g_autofree char *port =
        g_str_has_prefix(text, "localhost:") ? rule_settle("host-port", strchr(text, ':') + 1, NULL) : NULL;
    return (settled && rule_goes_by(rule, settled)) ||
           (port && str_equal(kind, "host-port") && rule_goes_by(rule, port));
}

static bool rules_take(Sandbox *sandbox, GPtrArray *rules, const char *text, bool publication, GError **error) {
    g_autofree char *shown = text_quote(text);
    g_autofree char *valid = NULL;
    for (const char *const *kind = STRV("allow-push", "secret", "ssh-key"); !publication && !valid && *kind; kind++)
        valid = rule_settle(*kind, text, NULL);
    valid = valid ? valid : rule_settle(publication ? "publish" : "allow", text, error);
    guint16 ports[2] = {0};
    unsigned count = rules->len;
    if (!valid || (publication && !publication_parse(text, &ports[0], &ports[1], error)))
        return false;
    for (unsigned i = rules->len; i-- > 0;) {
        GVariant *rule = rules->pdata[i];
        if (publication ? published_port(rule) != ports[1] : !rule_is_meant(rule, text))
            continue;
        if (!str_equal(dict_string(rule, "origin"), ORIGIN_COMMAND))
            replan_withdraw(sandbox, dict_string(rule, "kind"), dict_string(rule, "rule"));
        g_ptr_array_remove_index(rules, i);
    }
    if (rules->len >= count)
        return error_set(error, ERROR_NOT_FOUND,
                         publication
                             ? "the port %s inside is not published; `sandboxctl ports %s` lists those that are"
                             : "%s is not one of the sandbox's own rules; `sandboxctl policy show %s` lists them, and "
                               "`sandboxctl deny` blocks a part of a wider one",
                         shown, sandbox->name);
    return true;
}

/* Only a registry needs the user's files, and so a worker. */
static bool registry_expand(const Sandbox *sandbox, const Request *request, const char *alias, GPtrArray *added,
                            GError **error) {
    g_autoptr(GVariant) env = g_variant_lookup_value(request->options, "caller-env", NULL);
    GVariant *image = root_facts(sandbox);
    g_autoptr(GVariant) options =
        g_variant_ref_sink(dict_new("image-facts", image, "allow", value_texts(STRV(alias)), "caller-env", env, NULL));
    bool own = request->caller->uid == sandbox->owner;
    g_autoptr(GVariant) reply = own || error_set(error, ERROR_DENIED, "only the owner can allow %s", alias)
                                    ? planner_ask("rules", request->caller, options, false, error)
                                    : NULL;
    g_ptr_array_extend_and_steal(added, dict_children(reply, "rules"));
    return reply != NULL;
}

static bool additions_expire(GPtrArray *added, const char *span, GError **error) {
    guint64 usec = QUANTITY_NONE;
    if (span && !timespan_parse(span, &usec, error))
        return error_prefix(error, "--for: ");
    for (unsigned i = 0; usec != QUANTITY_NONE && i < added->len; i++) {
        g_autoptr(GVariant) rule = added->pdata[i];
        added->pdata[i] =
            g_variant_ref_sink(dict_with(rule, "until", value_number((guint64)g_get_real_time() + usec), NULL));
        if (!str_equal(dict_string(rule, "kind"), "allow"))
            return error_set(error, ERROR_INVALID, "--for goes only with rules that allow");
    }
    return true;
}

static GPtrArray *additions_parse(const Sandbox *sandbox, const Request *request, GError **error) {
    g_autoptr(GPtrArray) added = dicts_new();
    for (const char *const *kind = RULE_KINDS; *kind; kind++) {
        g_auto(GStrv) texts = dict_strings(request->options, *kind);
        for (char **text = texts; *text && added->len <= RULES_LIMIT; text++) {
            g_autofree char *rule = rule_settle(*kind, *text, error);
            if (!rule || (rule[0] == '@' && !registry_expand(sandbox, request, rule, added, error)))
                return NULL;
            if (rule[0] != '@')
                dicts_add(added, dict_new("kind", value_text(*kind), "rule", value_text(rule), "origin",
                                          value_text(ORIGIN_COMMAND), NULL));
        }
    }
    return rules_check(added, error) && additions_expire(added, dict_string(request->options, "for"), error)
               ? g_steal_pointer(&added)
               : NULL;
}

static bool additions_admit(const Sandbox *sandbox, const Request *request, GPtrArray *added, GPtrArray *approved,
                            GError **error) {
    const char *mode = dict_string(request->options, "network");
    g_autoptr(Plan) news = coded_new(&plan_schema);
    list_take(&news->rules, dicts_copy(added));
    news->network = g_strdup(mode);
    g_autoptr(GPtrArray) weakenings = weakenings_of(news, NULL);
    g_autoptr(Rules) rules = rules_in_force(sandbox);
    Mode parsed = MODE_NONE;
    bool widens = mode && !str_equal(mode, "none");
    if (mode && !mode_parse(mode, &parsed, error))
        return false;
    for (unsigned i = 0; i < added->len; i++) {
        g_autofree char *why = weakening_of_rule(added->pdata[i]) ? NULL : rule_barred(sandbox, rules, added->pdata[i]);
        widens = widens || !str_equal(dict_string(added->pdata[i], "kind"), "deny");
        if (why && g_str_has_prefix(why, reason_explain("policy")))
            return error_set(error, ERROR_DENIED, "cannot allow %s: %s", dict_string(added->pdata[i], "rule"), why);
    }
    if (widens && !policy_check_present(error))
        return false;
    if (!lending_admit(sandbox->owner, request, added, error))
        return false;
    return weakenings_admit(request, weakenings, approved, error);
}

static bool rules_change(Sandbox *sandbox, GVariant *options, GPtrArray *added, GError **error) {
    g_autoptr(GPtrArray) rules = rules_own(sandbox);
    /* Each is compared with every rule, which for a long list would hold up other users. */
    for (const char *const *key = STRV("revoke", "unpublish"); *key; key++) {
        g_auto(GStrv) texts = dict_strings(options, *key);
        for (char **text = texts; *text; text++, fiber_yield())
            if (!rules_take(sandbox, rules, *text, str_equal(*key, "unpublish"), error))
                return false;
    }
    for (unsigned i = 0; i < added->len; i++, fiber_yield())
        rules_put(rules, added->pdata[i]);
    rules_store(sandbox, rules);
    if (dict_has(options, "network")) {
        Plan *plan = coded_copy(sandbox->record->plan);
        string_set(&plan->network, dict_string(options, "network"));
        record_take_plan(sandbox->record, plan);
    }
    /* Undoing the change afterwards would not bring back the connections that it cut. */
    for (unsigned i = 0; i < added->len; i++)
        if (published_port(added->pdata[i]) != 0 && !ports_foresee(sandbox, published_port(added->pdata[i]), error))
            return false;
    return rules_check(rules, error);
}

/* Writes the entry for those of the options that were given, if any was. */
static bool options_audit(Sandbox *sandbox, const Request *request, Event event, const char *const *names, bool dry) {
    g_autoptr(GString) text = g_string_new("set");
    g_auto(GVariantDict) fields = G_VARIANT_DICT_INIT(NULL);
    for (const char *const *name = names; *name; name++) {
        g_auto(GStrv) values = dict_strings(request->options, *name);
        g_autofree char *value = values[0] ? g_strjoinv(" ", values) : g_strdup(dict_string(request->options, *name));
        if (!value)
            continue;
        g_string_append_printf(text, " --%s %s", *name, value);
        g_variant_dict_insert_value(&fields, *name, value_text(value));
    }
    bool any = text->len > strlen("set");
    g_variant_dict_insert_value(&fields, "caller-uid", value_number(request->caller->uid));
    if (any && !dry)
        audit(sandbox, event, g_variant_dict_end(&fields), "%s", text->str);
    return any;
}

#define NETWORK_OPTIONS                                                                                                \
    STRV("network", "allow", "deny", "revoke", "host-port", "publish", "unpublish", "for", "ask", "allow-push",        \
         "secret", "ssh-key")

/* A full disk, which the sandbox can bring about, must not keep its owner from cutting it off. */
static bool change_only_tightens(GVariant *options) {
    for (const char *const *name = STRV("allow", "host-port", "publish", "ask", "allow-push", "secret", "ssh-key");
         *name; name++) {
        g_auto(GStrv) values = dict_strings(options, *name);
        if (values[0])
            return false;
    }
    for (const char *const *name = SETTING_NAMES; *name; name++)
        if (dict_has(options, *name))
            return false;
    return !dict_has(options, "network") || str_equal(dict_string(options, "network"), "none");
}

static void memory_warn(const Sandbox *sandbox, GPtrArray *notices) {
    const Record *record = sandbox->record;
    if (plan_isolation(record->plan) != ISOLATION_VM || !sandbox_is_up(sandbox) ||
        sandbox_setting(sandbox, SETTING_MEMORY) <= record->vm_memory)
        return;
    g_autofree char *started = size_format(record->vm_memory);
    g_ptr_array_add(
        notices,
        g_strdup_printf("the VM was started with %s of memory, and gets more only at its next start", started));
}

/* The sandbox's labels as the options would leave them. */
static GPtrArray *labels_change(const Sandbox *sandbox, GVariant *options, GError **error) {
    g_auto(GStrv) added = dict_strings(options, "label");
    g_auto(GStrv) unset = dict_strings(options, "unset");
    g_autoptr(GPtrArray) removed = list_new();
    for (char **word = unset; *word; word++)
        if (g_str_has_prefix(*word, UNSET_LABEL))
            list_add(removed, *word + strlen(UNSET_LABEL));
    return labels_edit(sandbox->record->labels, list_strv(removed), (const char *const *)added, error);
}

/* Others can read the journal, so it gets neither keys nor values. */
static void labels_audit(Sandbox *sandbox, const Request *request, const Record *before) {
    if (!coded_equal(before, sandbox->record, STRV("labels")))
        audit(sandbox, EVENT_SET, dict_new("caller-uid", value_number(request->caller->uid), NULL), "set its labels");
}

static bool settings_change(Sandbox *sandbox, const Request *request, GPtrArray *added, GPtrArray *approved,
                            GPtrArray *notices, GError **error) {
    GVariant *options = request->options;
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    g_autoptr(Record) before = coded_copy(sandbox->record);

    g_autoptr(GVariant) settings =
        sandbox_check_usable(sandbox, error) ? settings_parse(before->settings, options, error) : NULL;
    bool network = options_audit(sandbox, request, EVENT_RULES, NETWORK_OPTIONS, true);
    if (!settings || !limits_check(before->plan, settings, error))
        return false;
    g_autoptr(GPtrArray) labels = labels_change(sandbox, options, error);
    if (!labels)
        return false;
    if (!rules_change(sandbox, options, added, error)) {
        record_restore(sandbox, before);
        return false;
    }
    weakenings_record(sandbox, approved);
    lending_adopt_agent(sandbox, request->caller, options);
    list_take(&sandbox->record->labels, g_steal_pointer(&labels));
    value_set(&sandbox->record->settings, settings);
    value_set(&sandbox->record->origins, origins_claim(before->origins, options));
    bool stays = network && sandbox_is_up(sandbox) && change_only_tightens(options);
    bool saved = !stays || store_save(sandbox, error);
    if (!saved || (stays && !network_install_trust(sandbox, error))) {
        network_sync(sandbox, NULL);
        options_audit(sandbox, request, EVENT_RULES, NETWORK_OPTIONS, false);
        return error_prefix(error, "the change is in force, but %s",
                            saved ? "sandboxd " : "lost if sandboxd restarts before you repeat it: ");
    }
    if (!change_commit(sandbox, before, network, error))
        return false;
    for (unsigned i = 0; i < added->len; i++) {
        if (published_port(added->pdata[i]) != 0 && !ports_verify(sandbox, published_port(added->pdata[i]), error)) {
            change_undo(sandbox, before, true);
            timers_sync(sandbox);
            return false;
        }
    }
    sandbox->usage.disk_tolerated = dict_has(options, "disk") ? 0 : sandbox->usage.disk_tolerated;
    options_audit(sandbox, request, EVENT_SET, SETTING_NAMES, false);
    options_audit(sandbox, request, EVENT_RULES, NETWORK_OPTIONS, false);
    labels_audit(sandbox, request, before);
    rules_warn(sandbox, added, notices);
    if (dict_has(options, "memory"))
        memory_warn(sandbox, notices);
    return true;
}

static bool options_have_any(GVariant *options, const char *const *keys) {
    for (; *keys; keys++)
        if (dict_has(options, *keys))
            return true;
    return false;
}

/* Labels are no part of the plan, so they need neither its checks nor a stop. */
static bool plan_options_change(Sandbox *sandbox, const Request *request, GPtrArray *notices, GError **error) {
    g_auto(GVariantDict) kept = G_VARIANT_DICT_INIT(request->options);
    g_auto(GStrv) unset = dict_strings(request->options, "unset");
    g_autoptr(GPtrArray) others = list_new();
    for (char **word = unset; *word; word++)
        if (!g_str_has_prefix(*word, UNSET_LABEL))
            list_add(others, *word);
    g_variant_dict_remove(&kept, "unset");
    if (others->len > 0)
        g_variant_dict_insert_value(&kept, "unset", value_bytes_list(list_strv(others)));
    g_autoptr(GVariant) options = g_variant_ref_sink(g_variant_dict_end(&kept));
    if (!options_have_any(options, RECONFIGURED))
        return true;
    Request rest = *request;
    rest.options = options;
    return sandbox_reconfigure(sandbox, &rest, notices, error);
}

bool sandbox_change(Sandbox *sandbox, const Request *request, GPtrArray *notices, GError **error) {
    GVariant *options = request->options;
    if (dict_has(options, "workspace"))
        return sandbox_move(sandbox, request, notices, error);
    if (dict_has(options, "isolation") || dict_has(options, "containers"))
        return sandbox_isolate(sandbox, request, notices, error);
    g_autoptr(GPtrArray) approved = list_new();
    if (!sandbox_check_usable(sandbox, error) || !admission_check_settings(options, error))
        return false;
    /* A bad label must be found before anything changes. */
    g_autoptr(GPtrArray) labels = labels_change(sandbox, options, error);
    if (!labels)
        return false;
    g_autoptr(GPtrArray) added = additions_parse(sandbox, request, error);
    if (!added || !additions_admit(sandbox, request, added, approved, error))
        return false;
    if (!plan_options_change(sandbox, request, notices, error))
        return false;
    return settings_change(sandbox, request, added, approved, notices, error);
}

bool sandbox_grant(Sandbox *sandbox, const Request *request, GVariant *grant, bool until_stopped, GError **error) {
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    g_autoptr(Record) before = coded_copy(sandbox->record);
    g_autoptr(GPtrArray) rules = rules_own(sandbox);
    if (!sandbox_check_usable(sandbox, error) || !policy_check_present(error))
        return false;
    if (until_stopped && !sandbox_is_up(sandbox))
        return true;
    for (const char *const *kind = STRV("allow", "allow-push"); *kind; kind++) {
        g_auto(GStrv) texts = dict_strings(grant, *kind);
        for (char **text = texts; *text; text++)
            rules_put(rules, dict_new("kind", value_text(*kind), "rule", value_text(*text), "origin",
                                      value_text(ORIGIN_APPROVAL), "until-stopped", value_flag(until_stopped), NULL));
    }
    if (!rules_check(rules, error))
        return false;
    rules_store(sandbox, rules);
    return change_commit(sandbox, before, true, error);
}
