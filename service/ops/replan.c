#include "service/ops/replan.h"

#include "common/base/path.h"
#include "common/protocol/layout.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/services.h"
#include "service/model/audit.h"
#include "service/model/rules.h"
#include "service/net/rules.h"
#include "service/ops/change.h"
#include "service/ops/follow-git.h"
#include "service/ops/image-roots.h"
#include "service/ops/planner.h"
#include "service/policy/admission.h"
#include "service/policy/limits.h"
#include "service/policy/policy.h"

typedef enum {
    FOLLOW_RESTRICTIONS, /* the present plan, with what the project's files restrict */
    FOLLOW_AFRESH,
    FOLLOW_TEMPLATE, /* afresh from another template, but the project's files can't have dropped a restriction */
} Following;

static bool origin_is_owners(const char *origin) {
    return str_equal(origin, ORIGIN_COMMAND) || str_equal(origin, ORIGIN_APPROVAL);
}

void replan_withdraw(Sandbox *sandbox, const char *kind, const char *text) {
    GPtrArray *withdrawn = sandbox->record->withdrawn;
    g_autofree char *key = g_strconcat(kind, " ", text, NULL);
    if (withdrawn->len >= RULES_LIMIT)
        g_ptr_array_remove_index(withdrawn, 0);
    list_add_unique(withdrawn, key);
}

void replan_remember_writable(Sandbox *sandbox) {
    Record *record = sandbox->record;
    GPtrArray *all = list_new();
    for (unsigned i = 0; i < record->plan->shares->len; i++) {
        const Share *share = record->plan->shares->pdata[i];
        if (share->writable)
            list_add(all, share->path);
    }
    for (const char *const *path = list_strv(record->was_writable); *path && all->len < 2 * SHARES_LIMIT; path++)
        list_add_unique(all, *path);
    list_take(&record->was_writable, all);
}

/* The owner's own, where they are once the workspace is at that path. */
static GVariant *shares_chosen(const Sandbox *sandbox, const char *workspace, bool writable) {
    GPtrArray *shares = sandbox->record->plan->shares;
    g_autoptr(GPtrArray) paths = list_new();
    for (unsigned i = 0; i < shares->len; i++) {
        const Share *share = shares->pdata[i];
        if (origin_is_owners(share->origin) && share->writable == writable)
            g_ptr_array_add(paths, path_rebase(share->path, sandbox_workspace(sandbox), workspace));
    }
    return value_bytes_list(list_strv(paths));
}

/* template is NULL for the one that it has. */
static Proposal *proposal_ask(const Sandbox *sandbox, const Request *request, const char *workspace,
                              const char *template, GError **error) {
    const char *from = str_equal(workspace, sandbox_workspace(sandbox)) ? NULL : sandbox_workspace(sandbox);
    GVariant *original = sandbox->record->options;
    g_autoptr(Plan) plan = coded_ref(sandbox->record->plan);
    GVariant *origins = sandbox->record->origins;
    g_autoptr(GVariant) env = g_variant_lookup_value(request->options, "caller-env", NULL);

    bool chosen = str_equal(dict_string(origins, "network"), ORIGIN_COMMAND);
    g_autoptr(GVariant) options = g_variant_ref_sink(dict_with(
        original, "template", value_text(template), "image-facts", root_facts(sandbox), "kept-isolation",
        value_text(ISOLATION_NAMES[plan_isolation(plan)]), "workspace", value_bytes(workspace), "moved-from",
        value_bytes(from), "read-only", shares_chosen(sandbox, workspace, false), "read-write",
        shares_chosen(sandbox, workspace, true), "network", value_text(chosen ? MODE_NAMES[plan_mode(plan)] : NULL),
        "caller-env", env, "allow-unsafe-paths", value_flag(dict_flag(request->options, "allow-unsafe-paths")), NULL));
    g_autoptr(GVariant) planned = planner_ask("plan", request->caller, options, false, error);
    g_autoptr(Proposal) proposal = planned ? proposal_parse(planned, error) : NULL;
    if (!proposal || !proposal_check(proposal, sandbox->owner, options, plan, error))
        return NULL;
    return g_steal_pointer(&proposal);
}

Proposal *replan_ask(const Sandbox *sandbox, const Request *request, const char *workspace, GError **error) {
    return proposal_ask(sandbox, request, workspace, NULL, error);
}

static void services_merge(const Record *record, Plan *plan) {
    for (unsigned i = plan->services->len; i-- > 0;)
        if (record_has_withdrawn(record, "service", dict_string(plan->services->pdata[i], "name")))
            g_ptr_array_remove_index(plan->services, i);
    for (unsigned i = 0; i < record->plan->services->len; i++) {
        GVariant *service = record->plan->services->pdata[i];
        int namesake = service_index(plan, dict_string(service, "name"));
        if (!origin_is_owners(dict_string(service, "origin")))
            continue;
        if (namesake >= 0)
            g_ptr_array_remove_index(plan->services, (unsigned)namesake);
        dicts_add(plan->services, service);
    }
}

/* The new plan, with the rules and services that the owner has added, and without what they have withdrawn. */
static Plan *plan_merge(const Sandbox *sandbox, const Plan *fresh) {
    Plan *plan = coded_copy(fresh);
    coded_assign(plan, sandbox->record->plan, STRV("isolation"));
    list_take(&plan->rules, rules_own(sandbox));
    for (unsigned i = plan->rules->len; i-- > 0;)
        if (!origin_is_owners(dict_string(plan->rules->pdata[i], "origin")))
            g_ptr_array_remove_index(plan->rules, i);
    for (unsigned i = 0; i < fresh->rules->len; i++) {
        GVariant *rule = fresh->rules->pdata[i];
        if (!record_has_withdrawn(sandbox->record, dict_string(rule, "kind"), dict_string(rule, "rule")))
            dicts_add(plan->rules, rule);
    }
    for (unsigned i = plan->shares->len; i-- > 0;) {
        const Share *share = plan->shares->pdata[i];
        if (!origin_is_owners(share->origin) && record_has_withdrawn(sandbox->record, "share", share->path))
            g_ptr_array_remove_index(plan->shares, i);
    }
    services_merge(sandbox->record, plan);
    return plan;
}

static bool origin_is_projects(const char *origin) {
    return origin && strstr(origin, "/" PROJECT_FILE);
}

/* Adds to rules the denials that a project's file has in source. */
static void denials_add(const Sandbox *sandbox, GPtrArray *rules, const Plan *source) {
    GPtrArray *added = source->rules;
    g_autoptr(GPtrArray) denied = list_new();
    for (unsigned i = 0; i < rules->len; i++)
        if (str_equal(dict_string(rules->pdata[i], "kind"), "deny"))
            list_add(denied, dict_string(rules->pdata[i], "rule"));
    for (unsigned i = 0; i < added->len; i++) {
        const char *rule = dict_string(added->pdata[i], "rule");
        if (str_equal(dict_string(added->pdata[i], "kind"), "deny") &&
            origin_is_projects(dict_string(added->pdata[i], "origin")) && !list_has(denied, rule) &&
            !record_has_withdrawn(sandbox->record, "deny", rule))
            dicts_add(rules, added->pdata[i]);
    }
}

/* The same for the paths below top that it makes read-only. */
static void read_only_add(const Sandbox *sandbox, GPtrArray *shares, const Plan *source, const char *top) {
    for (unsigned i = 0; i < source->shares->len && shares->len < SHARES_LIMIT; i++) {
        const Share *share = source->shares->pdata[i];
        if (!origin_is_projects(share->origin) || share->writable || !path_within(share->path, top) ||
            record_has_withdrawn(sandbox->record, "share", share->path))
            continue;
        const Share *known = share_find(shares, share->path);
        if (known && !known->writable)
            continue;
        if (known)
            g_ptr_array_remove(shares, (void *)known);
        g_ptr_array_add(shares, coded_ref(share));
    }
}

/* Adds those that hide. A repeat among the patterns stays, as the last match wins. */
static void patterns_tighten(GPtrArray *patterns, const char *const *added) {
    for (; *added; added++)
        if (**added != '!')
            list_add_unique(patterns, *added);
}

static void top_patterns_tighten(Plan *plan, const Plan *source) {
    g_auto(GStrv) kept = dict_strings(plan->git, "top-patterns");
    g_auto(GStrv) added = dict_strings(source->git, "top-patterns");
    if (!added[0])
        return;
    g_autoptr(GPtrArray) patterns = list_from((const char *const *)kept);
    patterns_tighten(patterns, (const char *const *)added);
    value_set(&plan->git, dict_with(plan->git, "top-patterns", value_bytes_list(list_strv(patterns)), NULL));
}

/* Adds to plan the restrictions that the project's files have in source. origins go with source. */
static void restrictions_add(const Sandbox *sandbox, Plan *plan, const Plan *source, GVariant *origins) {
    const char *top = dict_string(plan->git, "top");
    denials_add(sandbox, plan->rules, source);
    read_only_add(sandbox, plan->shares, source, top ? top : sandbox_workspace(sandbox));
    patterns_tighten(plan->patterns, list_strv(source->patterns));
    top_patterns_tighten(plan, source);
    if (origin_is_projects(dict_string(origins, "network")) && plan_mode(source) < plan_mode(plan))
        string_set(&plan->network, MODE_NAMES[plan_mode(source)]);
}

static Plan *plan_follow(const Sandbox *sandbox, const Proposal *proposal, Following how) {
    g_autoptr(Plan) present = record_next_plan(sandbox->record);
    if (how == FOLLOW_RESTRICTIONS) {
        list_take(&present->rules, rules_own(sandbox));
        restrictions_add(sandbox, present, proposal->plan, proposal->origins);
        return g_steal_pointer(&present);
    }
    Plan *plan = plan_merge(sandbox, proposal->plan);
    if (how == FOLLOW_TEMPLATE)
        restrictions_add(sandbox, plan, present, sandbox->record->origins);
    return plan;
}

/* The command line's settings stay. With only_tighten, so do all others, unless the project's file lowers them. */
static void settings_merge(Sandbox *sandbox, const Proposal *proposal, bool only_tighten) {
    GVariant *old_settings = sandbox->record->settings;
    GVariant *old_origins = sandbox->record->origins;
    GVariant *new_settings = proposal->settings;
    GVariant *new_origins = proposal->origins;
    g_auto(GVariantDict) settings = G_VARIANT_DICT_INIT(NULL);
    g_auto(GVariantDict) origins = G_VARIANT_DICT_INIT(NULL);
    for (Setting setting = 0; setting <= SETTINGS; setting++) {
        const char *name = setting < SETTINGS ? SETTING_NAMES[setting] : "network";
        bool lowers =
            origin_is_projects(dict_string(new_origins, name)) &&
            (setting == SETTINGS ||
             (dict_has(new_settings, name) && dict_number(new_settings, name) < sandbox_own_setting(sandbox, setting)));
        bool stays = str_equal(dict_string(old_origins, name), ORIGIN_COMMAND) || (only_tighten && !lowers);
        GVariant *values = stays ? old_settings : new_settings;
        const char *origin = dict_string(stays ? old_origins : new_origins, name);
        if (origin)
            g_variant_dict_insert_value(&origins, name, value_text(origin));
        if (dict_has(values, name))
            g_variant_dict_insert_value(&settings, name, value_number(dict_number(values, name)));
    }
    const char *isolation = dict_string(old_origins, "isolation");
    const char *containers = dict_string(only_tighten ? old_origins : new_origins, "containers");
    if (isolation)
        g_variant_dict_insert_value(&origins, "isolation", value_text(isolation));
    if (containers)
        g_variant_dict_insert_value(&origins, "containers", value_text(containers));
    value_set(&sandbox->record->settings, g_variant_dict_end(&settings));
    value_set(&sandbox->record->origins, g_variant_dict_end(&origins));
}

/* As with any restriction, the sandbox can't take back what a file has asked of its isolation. */
static GVariant *project_keep_asked(const Sandbox *sandbox, GVariant *project) {
    g_autoptr(GVariant) asked = dict_has(project, "asks") ? NULL : sandbox_unmet_isolation(sandbox);
    return g_variant_ref_sink(dict_with(project, "asks", asked, NULL));
}

/* The plan with only the shares that lay below the workspace, at their new paths. Any of them may be gone there. */
static Plan *plan_rebase(const Plan *present, const char *from, const char *to) {
    Plan *plan = coded_copy(present);
    g_ptr_array_set_size(plan->shares, 0);
    for (unsigned i = 0; i < present->shares->len; i++) {
        const Share *old = present->shares->pdata[i];
        if (!path_within(old->path, from))
            continue;
        Share *moved = coded_copy(old);
        g_free(moved->path);
        moved->path = path_rebase(old->path, from, to);
        moved->optional = !str_equal(old->path, from);
        g_ptr_array_add(plan->shares, moved);
    }
    return plan;
}

/* The project's file may have lost restrictions by the sandbox's own doing, so those stay. */
bool replan_adopt_moved(Sandbox *sandbox, const Proposal *proposal, const char *from, const char *to, GError **error) {
    Record *record = sandbox->record;
    g_autoptr(Plan) plan = plan_merge(sandbox, proposal->plan);
    g_autoptr(Plan) earlier = plan_rebase(record->plan, from, to);
    restrictions_add(sandbox, plan, earlier, record->origins);
    if (!rules_check(plan->rules, error))
        return false;
    record_take_plan(record, g_steal_pointer(&plan));
    string_set(&record->template, proposal->template);
    g_autoptr(GVariant) project = project_keep_asked(sandbox, proposal->project);
    value_set(&record->project, project);
    settings_merge(sandbox, proposal, true);
    return true;
}

static bool plan_needs_stop(const Sandbox *sandbox, const Plan *plan) {
    bool lives = sandbox_is_up(sandbox) || sandbox_is_suspended(sandbox);
    return lives && !coded_equal(plan, sandbox->record->plan, FIXED_WHILE_RUNNING);
}

void replan_put(Sandbox *sandbox, const Plan *plan) {
    Record *record = sandbox->record;
    bool deferred = plan_needs_stop(sandbox, plan);
    Plan *in_force = coded_copy(plan);
    if (deferred)
        coded_assign(in_force, record->plan, FIXED_WHILE_RUNNING);
    coded_set(&record->pending, deferred ? plan : NULL);
    record_take_plan(record, in_force);
}

/* An approval was for the rules and paths that the sandbox had then, so a new plan asks again. */
static bool planned_admit(const Sandbox *sandbox, const Request *request, const Plan *plan, GPtrArray *approved,
                          GError **error) {

    const char *home = sandbox_home(sandbox);
    g_autoptr(GPtrArray) wanted = weakenings_of(plan, home);
    return weakenings_admit(request, wanted, approved, error);
}

static bool lists_differ(GVariant *before, GVariant *now, const char *key) {
    g_auto(GStrv) old = dict_strings(before, key);
    g_auto(GStrv) new = dict_strings(now, key);
    return !g_strv_equal((const char *const *)old, (const char *const *)new);
}

static void hiding_warn(const Sandbox *sandbox, const Plan *earlier, const Plan *plan, GPtrArray *notices) {
    bool changed =
        !coded_equal(earlier, plan, STRV("patterns")) || lists_differ(earlier->git, plan->git, "top-patterns");
    if (changed && sandbox_is_reviewed(sandbox))
        list_add(
            notices,
            "Hide= has changed, but the reviewed copy keeps the files that it has: make a new sandbox to hide them");
}

static void creation_warn(const Sandbox *sandbox, const Plan *earlier, const Proposal *proposal, GPtrArray *notices) {
    const Plan *plan = proposal->plan;
    if (proposal->image_name && !root_goes_by(sandbox, proposal->image_name))
        list_add(notices, "Image= has changed, but a sandbox keeps its root: make a new one to use that image");
    if ((plan->setup->len > 0 || plan->on_create->len > 0) && !coded_equal(earlier, plan, STRV("setup", "on-create")))
        list_add(notices, "Setup= and OnCreate= run only for a new sandbox, so run what is new in them yourself");
    if (plan->on_start->len > 0 && sandbox_is_up(sandbox) && !coded_equal(earlier, plan, STRV("on-start")))
        list_add(notices, "OnStart= has changed, and runs at the next start");
}

static void project_tell(Sandbox *sandbox, const Request *request, const Plan *plan, GPtrArray *notices) {
    const Record *record = sandbox->record;
    audit(sandbox, EVENT_RULES,
          dict_new("caller-uid", value_number(request->caller->uid), "hash",
                   value_text(dict_string(record->project, "hash")), NULL),
          "follows " PROJECT_FILE ", %s",
          dict_flag(record->project, "trusted") ? "which is trusted" : "as far as it tightens");
    if (plan->containers != record->plan->containers)
        list_add(notices, "Containers= has changed, which applies once you stop the sandbox and start it again");
    if (record->pending)
        list_add(notices, "the rules of " PROJECT_FILE
                          " apply now; its paths will once you stop the sandbox and start it again");
}

static bool plan_replace(Sandbox *sandbox, const Request *request, const Proposal *proposal, Following how,
                         GPtrArray *notices, GError **error) {
    Record *record = sandbox->record;
    bool afresh = how != FOLLOW_RESTRICTIONS;
    g_autoptr(GVariant) seen =
        how == FOLLOW_AFRESH ? g_variant_ref(proposal->project) : project_keep_asked(sandbox, proposal->project);
    g_autoptr(Plan) first = plan_follow(sandbox, proposal, how);
    /* For a template, the caller sees to the stop. */
    bool stops = how != FOLLOW_TEMPLATE && plan_needs_stop(sandbox, first) && !sandbox_is_busy(sandbox);
    if (stops && !sandbox_stop_locked(sandbox, request->caller, "project", error))
        return false;
    /* Again, since a stop ends some rules. */
    g_autoptr(Plan) plan = plan_follow(sandbox, proposal, how);
    if (!rules_check(plan->rules, error))
        return false;

    g_autoptr(Record) before = coded_copy(record);
    replan_remember_writable(sandbox);
    replan_put(sandbox, plan);
    /* A shorter timer must not catch the sandbox that its owner is about to start. */
    if (record->stopped_at > 0)
        record->stopped_at = g_get_real_time();
    if (afresh)
        string_set(&record->template, proposal->template);
    if (how == FOLLOW_TEMPLATE)
        value_set(&record->options, dict_with(record->options, "template", value_text(proposal->template), NULL));
    value_set(&record->project, dict_with(seen, "seen", value_flag(!afresh), NULL));
    settings_merge(sandbox, proposal, !afresh);
    if (!change_commit(sandbox, before, true, error))
        return false;
    services_sync(sandbox);
    rules_warn(sandbox, plan->rules, notices);
    hiding_warn(sandbox, before->plan, plan, notices);
    if (afresh)
        creation_warn(sandbox, before->plan, proposal, notices);
    if (how != FOLLOW_TEMPLATE)
        project_tell(sandbox, request, plan, notices);
    return true;
}

/* The planner and polkit can take minutes, so they come before the lock, which the timers need. */
static bool replan(Sandbox *sandbox, const Request *request, Following how, const char *template, GPtrArray *notices,
                   GError **error) {
    g_autoptr(Plan) present = coded_ref(sandbox->record->plan);
    g_autoptr(GPtrArray) approved = list_new();
    if (!policy_check_present(error))
        return false;
    g_autoptr(Proposal) proposal = proposal_ask(sandbox, request, sandbox_workspace(sandbox), template, error);
    if (!proposal || !limits_check(proposal->plan, proposal->settings, error))
        return false;
    if (how != FOLLOW_RESTRICTIONS && !planned_admit(sandbox, request, proposal->plan, approved, error))
        return false;

    g_autoptr(FiberLock) held = sandbox_claim(sandbox);
    if (!sandbox_check_usable(sandbox, error))
        return false;
    if (!coded_equal(present, sandbox->record->plan, NULL))
        return error_set(error, ERROR_BUSY, "the sandbox was changed meanwhile: try again");
    weakenings_record(sandbox, approved);
    return plan_replace(sandbox, request, proposal, how, notices, error);
}

bool replan_change_template(Sandbox *sandbox, const Request *request, const char *template, GPtrArray *notices,
                            GError **error) {
    return replan(sandbox, request, FOLLOW_TEMPLATE, template, notices, error);
}

static bool key_differs(GVariant *before, GVariant *now, const char *key) {
    return !str_equal(dict_string(before, key), dict_string(now, key));
}

static bool project_follow(Sandbox *sandbox, const Request *request, GVariant *project, GPtrArray *notices,
                           GError **error) {
    GVariant *before = sandbox->record->project;
    g_autoptr(GError) failure = NULL;
    /* A sandbox can change which folder is the top, by making a repository, but not what is trusted there. */
    bool top_trust_changed = !key_differs(before, project, "top") && key_differs(before, project, "top-trusted-hash");
    /* A record of version 1 may have "deferred" in place of a pending plan. */
    bool afresh = key_differs(before, project, "trusted-hash") || top_trust_changed ||
                  str_equal(dict_string(before, "deferred"), "afresh");
    bool same = !afresh && !dict_has(before, "deferred") && !key_differs(before, project, "hash") &&
                !key_differs(before, project, "top-hash") && !key_differs(before, project, "top-trusted-hash");
    bool revoked = dict_has(before, "trusted-hash") && !dict_has(project, "trusted-hash");
    if (same || replan(sandbox, request, afresh ? FOLLOW_AFRESH : FOLLOW_RESTRICTIONS, NULL, notices, &failure))
        return true;
    if (revoked)
        return error_set(error, ERROR_CONFLICT,
                         "the sandbox still has what you no longer trust, and cannot follow " PROJECT_FILE ": %s",
                         failure->message);
    g_ptr_array_add(notices, g_strconcat("the sandbox keeps its settings, and does not follow " PROJECT_FILE ": ",
                                         failure->message, NULL));
    return true;
}

bool replan_follow_project(Sandbox *sandbox, const Request *request, GVariant *project, GPtrArray *notices,
                           GError **error) {
    if (!project_follow(sandbox, request, project, notices, error))
        return false;
    follow_git_settings(sandbox, request, dict_string(project, "git-hash"), notices);
    return true;
}
