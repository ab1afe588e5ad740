#include "service/ops/replan.h"

#include "common/base/path.h"
#include "common/protocol/layout.h"
#include "service/backend/namespaces/cgroup.h"
#include "service/lifecycle/lifecycle.h"
#include "service/model/audit.h"
#include "service/net/rules.h"
#include "service/ops/change.h"
#include "service/ops/follow-git.h"
#include "service/ops/image-roots.h"
#include "service/ops/planner.h"
#include "service/ops/shares.h"
#include "service/policy/admission.h"
#include "service/policy/policy.h"
#include "service/storage/tree.h"

/* What init sets up at a start. */
#define FIXED_WHILE_RUNNING STRV("shares", "volume", "hide", "files", "seeds", "patterns", "caches", "git")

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

void replan_remember_writable(Sandbox *sandbox) {
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    g_autoptr(GPtrArray) shares = dict_children(plan, "shares");
    g_auto(GStrv) earlier = dict_strings(sandbox->record, "was-writable");
    g_autoptr(GPtrArray) all = list_new();
    for (unsigned i = 0; i < shares->len; i++)
        if (dict_flag(shares->pdata[i], "writable"))
            list_add(all, dict_string(shares->pdata[i], "path"));
    for (char **path = earlier; *path && all->len < 2 * SHARES_LIMIT; path++)
        list_add_unique(all, *path);
    sandbox_update(sandbox, "was-writable", value_bytes_list(list_strv(all)));
}

bool replan_is_withdrawn(const Sandbox *sandbox, const char *kind, const char *text) {
    g_auto(GStrv) withdrawn = dict_strings(sandbox->record, "withdrawn");
    g_autofree char *key = g_strconcat(kind, " ", text, NULL);
    return g_strv_contains((const char *const *)withdrawn, key);
}

/* The owner's own, where they are once the workspace is at that path. */
static GVariant *shares_chosen(const Sandbox *sandbox, const char *workspace, bool writable) {
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    g_autoptr(GPtrArray) shares = dict_children(plan, "shares");
    g_autoptr(GPtrArray) paths = list_new();
    for (unsigned i = 0; i < shares->len; i++)
        if (origin_is_owners(shares->pdata[i]) && dict_flag(shares->pdata[i], "writable") == writable)
            g_ptr_array_add(paths,
                            path_rebase(dict_string(shares->pdata[i], "path"), sandbox_workspace(sandbox), workspace));
    return value_bytes_list(list_strv(paths));
}

GVariant *replan_ask(const Sandbox *sandbox, const Request *request, const char *workspace, GError **error) {
    const char *from = str_equal(workspace, sandbox_workspace(sandbox)) ? NULL : sandbox_workspace(sandbox);
    g_autoptr(GVariant) original = dict_child(sandbox->record, "options");
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    g_autoptr(GVariant) origins = dict_child(sandbox->record, "origins");
    g_autoptr(GVariant) env = g_variant_lookup_value(request->options, "caller-env", NULL);
    g_autoptr(GVariant) image = dict_child(sandbox->record, "image");
    bool chosen = str_equal(dict_string(origins, "network"), ORIGIN_COMMAND);
    g_autoptr(GVariant) options = g_variant_ref_sink(dict_with(
        original, "image-facts", image, "workspace", value_bytes(workspace), "moved-from", value_bytes(from),
        "read-only", shares_chosen(sandbox, workspace, false), "read-write", shares_chosen(sandbox, workspace, true),
        "network", value_text(chosen ? MODE_NAMES[mode_of(plan)] : NULL), "caller-env", env, "allow-unsafe-paths",
        value_flag(dict_flag(request->options, "allow-unsafe-paths")), NULL));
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
        if (!replan_is_withdrawn(sandbox, dict_string(added->pdata[i], "kind"), dict_string(added->pdata[i], "rule")))
            dicts_add(rules, added->pdata[i]);
    for (unsigned i = shares->len; i-- > 0;)
        if (!origin_is_owners(shares->pdata[i]) &&
            replan_is_withdrawn(sandbox, "share", dict_string(shares->pdata[i], "path")))
            g_ptr_array_remove_index(shares, i);
    return g_variant_ref_sink(dict_with(fresh, "rules", dicts_pack(rules), "shares", dicts_pack(shares), NULL));
}

static bool origin_is_projects(const char *origin) {
    return origin && strstr(origin, "/" PROJECT_FILE);
}

/* Adds to rules the denials that a project's file has in source. */
static void denials_add(const Sandbox *sandbox, GPtrArray *rules, GVariant *source) {
    g_autoptr(GPtrArray) added = dict_children(source, "rules");
    g_autoptr(GPtrArray) denied = list_new();
    for (unsigned i = 0; i < rules->len; i++)
        if (str_equal(dict_string(rules->pdata[i], "kind"), "deny"))
            list_add(denied, dict_string(rules->pdata[i], "rule"));
    for (unsigned i = 0; i < added->len; i++) {
        const char *rule = dict_string(added->pdata[i], "rule");
        if (str_equal(dict_string(added->pdata[i], "kind"), "deny") &&
            origin_is_projects(dict_string(added->pdata[i], "origin")) && !list_has(denied, rule) &&
            !replan_is_withdrawn(sandbox, "deny", rule))
            dicts_add(rules, added->pdata[i]);
    }
}

/* The same for the paths below top that it makes read-only. */
static void read_only_add(const Sandbox *sandbox, GPtrArray *shares, GVariant *source, const char *top) {
    g_autoptr(GPtrArray) added = dict_children(source, "shares");
    for (unsigned i = 0; i < added->len; i++) {
        const char *path = dict_string(added->pdata[i], "path");
        int known = share_find(shares, path);
        if (!origin_is_projects(dict_string(added->pdata[i], "origin")) || dict_flag(added->pdata[i], "writable") ||
            !path_within(path, top) || replan_is_withdrawn(sandbox, "share", path) ||
            (known >= 0 && !dict_flag(shares->pdata[known], "writable")) || shares->len >= SHARES_LIMIT)
            continue;
        if (known >= 0)
            g_ptr_array_remove_index(shares, (unsigned)known);
        dicts_add(shares, added->pdata[i]);
    }
}

/* The patterns under key in own, and those in source that hide. A repeat in own stays, as the last match wins. */
static GVariant *patterns_tighten(GVariant *own, GVariant *source, const char *key) {
    g_auto(GStrv) kept = dict_strings(own, key);
    g_auto(GStrv) added = dict_strings(source, key);
    g_autoptr(GPtrArray) patterns = list_new();
    for (char **pattern = kept; *pattern; pattern++)
        list_add(patterns, *pattern);
    for (char **pattern = added; *pattern; pattern++)
        if (**pattern != '!')
            list_add_unique(patterns, *pattern);
    return value_bytes_list(list_strv(patterns));
}

/* plan, with the restrictions that the project's files have in source. That is a record or the planner's reply. */
static GVariant *restrictions_add(const Sandbox *sandbox, GVariant *plan, GVariant *source) {
    g_autoptr(GVariant) other = dict_child(source, "plan");
    g_autoptr(GVariant) origins = dict_child(source, "origins");
    g_autoptr(GVariant) git = dict_child(plan, "git");
    g_autoptr(GVariant) other_git = dict_child(other, "git");
    g_autoptr(GPtrArray) rules = dict_children(plan, "rules");
    g_autoptr(GPtrArray) shares = dict_children(plan, "shares");
    denials_add(sandbox, rules, other);
    read_only_add(sandbox, shares, other, dict_has(git, "top") ? dict_string(git, "top") : sandbox_workspace(sandbox));
    bool tighter = origin_is_projects(dict_string(origins, "network")) && mode_of(other) < mode_of(plan);
    g_auto(GStrv) top_patterns = dict_strings(other_git, "top-patterns");
    GVariant *new_git =
        top_patterns[0] ? dict_with(git, "top-patterns", patterns_tighten(git, other_git, "top-patterns"), NULL) : NULL;
    return g_variant_ref_sink(dict_with(plan, "rules", dicts_pack(rules), "shares", dicts_pack(shares), "patterns",
                                        patterns_tighten(plan, other, "patterns"), "git", new_git, "network",
                                        value_text(tighter ? MODE_NAMES[mode_of(other)] : NULL), NULL));
}

/* The present plan, with the restrictions that the project's files have in planned. */
static GVariant *plan_tighten(const Sandbox *sandbox, GVariant *planned) {
    g_autoptr(GVariant) present = dict_child(sandbox->record, "plan");
    g_autoptr(GPtrArray) rules = rules_own(sandbox);
    g_autoptr(GVariant) plan = g_variant_ref_sink(dict_with(present, "rules", dicts_pack(rules), NULL));
    return restrictions_add(sandbox, plan, planned);
}

/* The command line's settings stay. With only_tighten, so do all others, unless the project's file lowers them. */
static void settings_merge(Sandbox *sandbox, GVariant *planned, bool only_tighten) {
    g_autoptr(GVariant) old_settings = dict_child(sandbox->record, "settings");
    g_autoptr(GVariant) old_origins = dict_child(sandbox->record, "origins");
    g_autoptr(GVariant) new_settings = dict_child(planned, "settings");
    g_autoptr(GVariant) new_origins = dict_child(planned, "origins");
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
    sandbox_update(sandbox, "settings", g_variant_dict_end(&settings), "origins", g_variant_dict_end(&origins));
}

/* The record, with the shares that lay below the workspace at their new paths. Any of them may be gone there. */
static GVariant *record_rebase(const Sandbox *sandbox, const char *from, const char *to) {
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    g_autoptr(GPtrArray) shares = dict_children(plan, "shares");
    g_autoptr(GPtrArray) moved = dicts_new();
    for (unsigned i = 0; i < shares->len; i++) {
        const char *old = dict_string(shares->pdata[i], "path");
        g_autofree char *path = path_rebase(old, from, to);
        if (path_within(old, from))
            dicts_add(moved, dict_with(shares->pdata[i], "path", value_bytes(path), "optional",
                                       value_flag(!str_equal(old, from)), NULL));
    }
    return g_variant_ref_sink(
        dict_with(sandbox->record, "plan", dict_with(plan, "shares", dicts_pack(moved), NULL), NULL));
}

/* The project's file may have lost restrictions by the sandbox's own doing, so those stay. */
bool replan_adopt_moved(Sandbox *sandbox, GVariant *planned, const char *from, const char *to, GError **error) {
    g_autoptr(GVariant) merged = plan_merge(sandbox, planned);
    g_autoptr(GVariant) earlier = record_rebase(sandbox, from, to);
    g_autoptr(GVariant) plan = restrictions_add(sandbox, merged, earlier);
    g_autoptr(GVariant) project = dict_child(planned, "project");
    g_autoptr(GPtrArray) rules = dict_children(plan, "rules");
    if (!rules_check(rules, error))
        return false;
    sandbox_update(sandbox, "plan", plan, "template", value_text(dict_string(planned, "template")), "project", project);
    settings_merge(sandbox, planned, true);
    return true;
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

/* An approval was for the rules and paths that the sandbox had then, so a new plan asks again. */
static bool planned_admit(const Sandbox *sandbox, const Request *request, GVariant *planned, GPtrArray *approved,
                          GError **error) {
    g_autoptr(GVariant) plan = dict_child(planned, "plan");
    g_autofree char *home = sandbox_home(sandbox);
    g_autoptr(GPtrArray) wanted = weakenings_of(plan, home);
    return weakenings_admit(request, wanted, approved, error);
}

static bool lists_differ(GVariant *before, GVariant *now, const char *key) {
    g_auto(GStrv) old = dict_strings(before, key);
    g_auto(GStrv) new = dict_strings(now, key);
    return !g_strv_equal((const char *const *)old, (const char *const *)new);
}

static void hiding_warn(const Sandbox *sandbox, GVariant *before, GVariant *plan, GPtrArray *notices) {
    g_autoptr(GVariant) earlier = dict_child(before, "plan");
    g_autoptr(GVariant) old_git = dict_child(earlier, "git");
    g_autoptr(GVariant) new_git = dict_child(plan, "git");
    if (sandbox_is_reviewed(sandbox) &&
        (lists_differ(earlier, plan, "patterns") || lists_differ(old_git, new_git, "top-patterns")))
        list_add(
            notices,
            "Hide= has changed, but the reviewed copy keeps the files that it has: make a new sandbox to hide them");
}

static bool plan_replace(Sandbox *sandbox, const Request *request, GVariant *planned, bool afresh, GPtrArray *notices,
                         GError **error) {
    g_autoptr(GVariant) seen = dict_child(planned, "project");
    g_autoptr(GVariant) first = afresh ? plan_merge(sandbox, planned) : plan_tighten(sandbox, planned);
    bool differs = false;
    g_variant_unref(plan_while_running(sandbox, first, &differs));
    if (differs && sandbox_is_up(sandbox) && !limits_is_populated(sandbox) &&
        !sandbox_stop_locked(sandbox, request->caller, "project", error))
        return false;
    /* Again, since a stop ends some rules. */
    g_autoptr(GVariant) plan = afresh ? plan_merge(sandbox, planned) : plan_tighten(sandbox, planned);
    g_autoptr(GVariant) partial = plan_while_running(sandbox, plan, &differs);
    g_autoptr(GPtrArray) rules = dict_children(plan, "rules");
    g_autoptr(GVariant) before = g_variant_ref(sandbox->record);
    bool deferred = differs && sandbox_is_up(sandbox);
    if (!rules_check(rules, error))
        return false;
    replan_remember_writable(sandbox);
    /* A shorter timer must not catch the sandbox that its owner is about to start. */
    if (dict_number(before, "stopped-at") > 0)
        sandbox_update(sandbox, "stopped-at", value_number((guint64)g_get_real_time()));
    sandbox_update(sandbox, "plan", deferred ? partial : plan, "template",
                   value_text(afresh ? dict_string(planned, "template") : NULL), "project",
                   dict_with(seen, "deferred",
                             value_text(!deferred ? NULL
                                        : afresh  ? "afresh"
                                                  : "tighten"),
                             "seen", value_flag(!afresh), NULL));
    settings_merge(sandbox, planned, !afresh);
    if (!change_commit(sandbox, before, true, error))
        return false;
    audit(
        sandbox, EVENT_RULES,
        dict_new("caller-uid", value_number(request->caller->uid), "hash", value_text(dict_string(seen, "hash")), NULL),
        "follows " PROJECT_FILE ", %s", dict_flag(seen, "trusted") ? "which is trusted" : "as far as it tightens");
    rules_warn(sandbox, rules, notices);
    hiding_warn(sandbox, before, plan, notices);
    if (afresh && dict_has(planned, "image-name") && !root_goes_by(sandbox, dict_string(planned, "image-name")))
        list_add(notices, "Image= has changed, but a sandbox keeps its root: make a new one to use that image");
    if (deferred)
        list_add(notices, "the rules of " PROJECT_FILE
                          " apply now; its paths will once you stop the sandbox and start it again");
    return true;
}

/* The planner and polkit can take minutes, so they come before the lock, which the timers need. */
static bool replan(Sandbox *sandbox, const Request *request, bool afresh, GPtrArray *notices, GError **error) {
    g_autoptr(GVariant) present = dict_child(sandbox->record, "plan");
    g_autoptr(GPtrArray) approved = list_new();
    g_autoptr(GVariant) planned =
        policy_check_present(error) ? replan_ask(sandbox, request, sandbox_workspace(sandbox), error) : NULL;
    g_autoptr(GVariant) settings = dict_child(planned, "settings");
    if (!planned || !limits_check(settings, error) ||
        (afresh && !planned_admit(sandbox, request, planned, approved, error)))
        return false;
    g_autoptr(FiberLock) held = sandbox_claim(sandbox);
    g_autoptr(GVariant) now = dict_child(sandbox->record, "plan");
    if (!sandbox_check_usable(sandbox, error))
        return false;
    if (!g_variant_equal(present, now))
        return error_set(error, ERROR_BUSY, "the sandbox was changed meanwhile: try again");
    weakenings_record(sandbox, approved);
    return plan_replace(sandbox, request, planned, afresh, notices, error);
}

static bool key_differs(GVariant *before, GVariant *now, const char *key) {
    return !str_equal(dict_string(before, key), dict_string(now, key));
}

static bool project_follow(Sandbox *sandbox, const Request *request, GVariant *project, GPtrArray *notices,
                           GError **error) {
    g_autoptr(GVariant) before = dict_child(sandbox->record, "project");
    g_autoptr(GError) failure = NULL;
    /* A sandbox can change which folder is the top, by making a repository, but not what is trusted there. */
    bool top_trust_changed = !key_differs(before, project, "top") && key_differs(before, project, "top-trusted-hash");
    bool afresh = key_differs(before, project, "trusted-hash") || top_trust_changed ||
                  str_equal(dict_string(before, "deferred"), "afresh");
    bool same = !afresh && !dict_has(before, "deferred") && !key_differs(before, project, "hash") &&
                !key_differs(before, project, "top-hash") && !key_differs(before, project, "top-trusted-hash");
    if (same || replan(sandbox, request, afresh, notices, &failure))
        return true;
    if (dict_has(before, "trusted-hash") && !dict_has(project, "trusted-hash"))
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
