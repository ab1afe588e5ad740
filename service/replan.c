#include "service/replan.h"

#include "common/layout.h"
#include "service/audit.h"
#include "service/change.h"
#include "service/lifecycle.h"
#include "service/limits.h"
#include "service/net/rules.h"
#include "service/planner.h"
#include "service/policy/admission.h"
#include "service/policy/policy.h"

/* What init sets up at a start. */
#define FIXED_WHILE_RUNNING STRV("shares", "volume", "hide", "files", "seeds")

static bool origin_is_owners(GVariant *entry) {
    const char *origin = dict_string(entry, "origin");
    return str_equal(origin, ORIGIN_COMMAND) || str_equal(origin, ORIGIN_APPROVAL);
}

void replan_withdraw(Sandbox *sandbox, const char *kind, const char *text) {
    g_auto(GStrv) earlier = dict_strings(sandbox->record, "withdrawn");
    g_autoptr(GPtrArray) all = list_new();
    g_autofree char *key = g_strconcat(kind, " ", text, NULL);
    for (char **item = earlier + (g_strv_length(earlier) >= RULES_LIMIT); *item; item++)
        list_add(all, *item);
    list_add_unique(all, key);
    sandbox_update(sandbox, "withdrawn", value_bytes_list(list_strv(all)));
}

static bool entry_is_withdrawn(const Sandbox *sandbox, const char *kind, const char *text) {
    g_auto(GStrv) withdrawn = dict_strings(sandbox->record, "withdrawn");
    g_autofree char *key = g_strconcat(kind, " ", text, NULL);
    return g_strv_contains((const char *const *)withdrawn, key);
}

static GVariant *shares_chosen(GVariant *plan, bool writable) {
    g_autoptr(GPtrArray) shares = dict_children(plan, "shares");
    g_autoptr(GPtrArray) paths = list_new();
    for (unsigned i = 0; i < shares->len; i++)
        if (origin_is_owners(shares->pdata[i]) && dict_flag(shares->pdata[i], "writable") == writable)
            list_add(paths, dict_string(shares->pdata[i], "path"));
    return value_bytes_list(list_strv(paths));
}

/* The file as the owner last stood behind it, at creation or by trusting it. Revoking the trust lets go of it. */
static GVariant *baseline_of(const Sandbox *sandbox, GVariant *project) {
    g_autoptr(GVariant) before = dict_child(sandbox->record, "project");
    bool revoked = dict_has(before, "trusted-hash") && !dict_has(project, "trusted-hash");
    if (revoked || dict_flag(project, "trusted"))
        return g_variant_lookup_value(project, "text", NULL);
    return g_variant_lookup_value(before, "text", NULL);
}

static GVariant *plan_ask(const Sandbox *sandbox, const Request *request, GVariant *baseline, GError **error) {
    g_autoptr(GVariant) original = dict_child(sandbox->record, "options");
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    g_autoptr(GVariant) origins = dict_child(sandbox->record, "origins");
    g_autoptr(GVariant) env = g_variant_lookup_value(request->options, "caller-env", NULL);
    bool chosen = str_equal(dict_string(origins, "network"), ORIGIN_COMMAND);
    g_autoptr(GVariant) options = g_variant_ref_sink(
        dict_with(original, "read-only", shares_chosen(plan, false), "read-write", shares_chosen(plan, true), "network",
                  value_text(chosen ? MODE_NAMES[mode_of(plan)] : NULL), "caller-env", env, "baseline", baseline,
                  "allow-unsafe-paths", value_flag(dict_flag(request->options, "allow-unsafe-paths")), NULL));
    g_autoptr(GVariant) planned = planner_ask("plan", request->caller, options, false, error);
    g_autoptr(GVariant) fresh = dict_child(planned, "plan");
    g_autoptr(GPtrArray) added = dict_children(fresh, "shares");
    g_autoptr(GPtrArray) kept = dict_children(plan, "shares");
    /* Only a path that is new needs --allow-unsafe-paths. */
    for (unsigned i = added->len; i-- > 0;)
        if (g_ptr_array_find_with_equal_func(kept, added->pdata[i], g_variant_equal, NULL))
            g_ptr_array_remove_index(added, i);
    g_autoptr(GVariant) news =
        planned
            ? g_variant_ref_sink(dict_with(planned, "plan", dict_with(fresh, "shares", dicts_pack(added), NULL), NULL))
            : NULL;
    return news && planner_check(news, sandbox->owner, options, error) ? g_steal_pointer(&planned) : NULL;
}

static GVariant *plan_merge(const Sandbox *sandbox, GVariant *planned) {
    g_autoptr(GVariant) fresh = dict_child(planned, "plan");
    g_autoptr(GPtrArray) rules = rules_own(sandbox);
    g_autoptr(GPtrArray) added = dict_children(fresh, "rules");
    g_autoptr(GPtrArray) shares = dict_children(fresh, "shares");
    for (unsigned i = rules->len; i-- > 0;)
        if (!origin_is_owners(rules->pdata[i]))
            g_ptr_array_remove_index(rules, i);
    for (unsigned i = 0; i < added->len; i++)
        if (!entry_is_withdrawn(sandbox, dict_string(added->pdata[i], "kind"), dict_string(added->pdata[i], "rule")))
            dicts_add(rules, added->pdata[i]);
    for (unsigned i = shares->len; i-- > 0;)
        if (!origin_is_owners(shares->pdata[i]) &&
            entry_is_withdrawn(sandbox, "share", dict_string(shares->pdata[i], "path")))
            g_ptr_array_remove_index(shares, i);
    return g_variant_ref_sink(dict_with(fresh, "rules", dicts_pack(rules), "shares", dicts_pack(shares), NULL));
}

/* The command line's settings over the new ones. */
static void settings_merge(Sandbox *sandbox, GVariant *planned) {
    g_autoptr(GVariant) old_settings = dict_child(sandbox->record, "settings");
    g_autoptr(GVariant) old_origins = dict_child(sandbox->record, "origins");
    g_autoptr(GVariant) new_settings = dict_child(planned, "settings");
    g_autoptr(GVariant) new_origins = dict_child(planned, "origins");
    g_auto(GVariantDict) settings = G_VARIANT_DICT_INIT(new_settings);
    g_auto(GVariantDict) origins = G_VARIANT_DICT_INIT(new_origins);
    for (Setting setting = 0; setting <= SETTINGS; setting++) {
        const char *name = setting < SETTINGS ? SETTING_NAMES[setting] : "network";
        if (!str_equal(dict_string(old_origins, name), ORIGIN_COMMAND))
            continue;
        g_variant_dict_insert_value(&origins, name, value_text(ORIGIN_COMMAND));
        if (setting < SETTINGS)
            g_variant_dict_insert_value(&settings, name, value_number(dict_number(old_settings, name)));
    }
    sandbox_update(sandbox, "settings", g_variant_dict_end(&settings), "origins", g_variant_dict_end(&origins));
}

/* fresh, with what a running sandbox can't change taken from its present plan. */
static GVariant *plan_while_running(const Sandbox *sandbox, GVariant *fresh, bool *differs) {
    g_autoptr(GVariant) present = dict_child(sandbox->record, "plan");
    g_auto(GVariantDict) plan = G_VARIANT_DICT_INIT(fresh);
    *differs = false;
    for (const char *const *key = FIXED_WHILE_RUNNING; *key; key++) {
        g_autoptr(GVariant) old = g_variant_lookup_value(present, *key, NULL);
        g_autoptr(GVariant) new = g_variant_lookup_value(fresh, *key, NULL);
        *differs = *differs || !old || !new || !g_variant_equal(old, new);
        if (old)
            g_variant_dict_insert_value(&plan, *key, old);
    }
    return g_variant_ref_sink(g_variant_dict_end(&plan));
}

static bool weakenings_readmit(Sandbox *sandbox, const Request *request, GVariant *plan, GError **error) {
    g_autofree char *home = sandbox_home(sandbox);
    g_autoptr(GPtrArray) wanted = weakenings_of(plan, home);
    g_autoptr(GPtrArray) approved = list_new();
    /* An approval was for the rules and paths that the sandbox had then, so a changed file asks again. */
    if (!weakenings_admit(request, wanted, approved, error))
        return false;
    weakenings_record(sandbox, approved);
    return true;
}

static bool replan(Sandbox *sandbox, const Request *request, GVariant *project, GPtrArray *notices, GError **error) {
    g_autoptr(FiberLock) held = sandbox_claim(sandbox);
    g_autoptr(GVariant) baseline = baseline_of(sandbox, project);
    g_autoptr(GVariant) planned = sandbox_check_usable(sandbox, error) && policy_check_present(error)
                                      ? plan_ask(sandbox, request, baseline, error)
                                      : NULL;
    if (!planned)
        return false;
    g_autoptr(GVariant) plan = plan_merge(sandbox, planned);
    g_autoptr(GVariant) seen = dict_child(planned, "project");
    g_autoptr(GVariant) settings = dict_child(planned, "settings");
    g_autoptr(GPtrArray) rules = dict_children(plan, "rules");
    bool trusted = dict_flag(seen, "trusted");
    /* An untrusted file adds no weakening, and must not be kept from tightening by a password prompt. */
    if (!rules_check(rules, error) || !limits_check(settings, error) ||
        (trusted && !weakenings_readmit(sandbox, request, plan, error)))
        return false;
    bool differs = false;
    g_autoptr(GVariant) partial = plan_while_running(sandbox, plan, &differs);
    if (differs && sandbox_is_up(sandbox) && !limits_is_populated(sandbox) &&
        !sandbox_stop_locked(sandbox, request->caller, "project", error))
        return false;
    bool deferred = differs && sandbox_is_up(sandbox);
    g_autoptr(GVariant) before = g_variant_ref(sandbox->record);
    g_auto(GVariantDict) kept = G_VARIANT_DICT_INIT(seen);
    g_variant_dict_insert_value(&kept, "deferred", value_flag(deferred));
    if (!trusted)
        g_variant_dict_remove(&kept, "text");
    if (!trusted && baseline)
        g_variant_dict_insert_value(&kept, "text", baseline);
    sandbox_update(sandbox, "plan", deferred ? partial : plan, "project", g_variant_dict_end(&kept), "template",
                   value_text(dict_string(planned, "template")));
    settings_merge(sandbox, planned);
    if (!change_commit(sandbox, before, true, error))
        return false;
    audit(
        sandbox, EVENT_RULES,
        dict_new("caller-uid", value_number(request->caller->uid), "hash", value_text(dict_string(seen, "hash")), NULL),
        "follows " PROJECT_FILE ", %s", trusted ? "which is trusted" : "as far as it tightens");
    rules_warn(sandbox, rules, notices);
    if (deferred)
        list_add(notices, "the rules of " PROJECT_FILE
                          " apply now; its paths will once you stop the sandbox and start it again");
    return true;
}

void replan_follow_project(Sandbox *sandbox, const Request *request, GVariant *project, GPtrArray *notices) {
    g_autoptr(GVariant) before = dict_child(sandbox->record, "project");
    g_autoptr(GError) error = NULL;
    bool same = str_equal(dict_string(before, "hash"), dict_string(project, "hash")) &&
                str_equal(dict_string(before, "trusted-hash"), dict_string(project, "trusted-hash"));
    if ((!same || dict_flag(before, "deferred")) && !replan(sandbox, request, project, notices, &error))
        g_ptr_array_add(notices, g_strconcat("the sandbox keeps its settings, and does not follow " PROJECT_FILE ": ",
                                             error->message, NULL));
}
