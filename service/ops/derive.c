#include "service/ops/derive.h"

#include "common/base/path.h"
#include "common/protocol/layout.h"
#include "service/lifecycle/lifecycle.h"
#include "service/model/audit.h"
#include "service/model/store.h"
#include "service/ops/review.h"
#include "service/policy/admission.h"
#include "service/policy/policy.h"
#include "service/secrets/lending.h"
#include "service/storage/disk.h"
#include "service/storage/tree.h"

#define LACKED_PATHS_LIMIT 100
#define INHERITED                                                                                                      \
    STRV("template", "workspace", "approved", "options", "user", "settings", "origins", "project", "withdrawn",        \
         "proxy", "was-writable", "pending", "commits", "hidden", "seed", "ssh-agents", "image", "labels")

Record *derive_fork_record(const Sandbox *parent) {
    Record *record = coded_new(&record_schema);
    coded_assign(record, parent->record, INHERITED);
    record->salt = g_strdup(lending_salt(parent));
    Plan *plan = coded_copy(parent->record->plan);
    /* A host port belongs to one sandbox, and an approval to one run. */
    for (unsigned i = plan->rules->len; i-- > 0;) {
        GVariant *rule = plan->rules->pdata[i];
        if (str_equal(dict_string(rule, "kind"), "publish") || dict_flag(rule, "until-stopped"))
            g_ptr_array_remove_index(plan->rules, i);
    }
    record_take_plan(record, plan);
    return record;
}

Record *derive_clean_record(const Sandbox *parent, bool workspace) {
    Record *record = derive_fork_record(parent);
    record_apply_pending(record);
    /* Nobody else has this plan yet. */
    Plan *plan = record->plan;
    for (unsigned i = plan->rules->len; i-- > 0;)
        if (g_strv_contains(CREDENTIAL_KINDS, dict_string(plan->rules->pdata[i], "kind")))
            g_ptr_array_remove_index(plan->rules, i);
    for (unsigned i = plan->shares->len; i-- > 0;) {
        const Share *share = plan->shares->pdata[i];
        bool projects =
            path_within(share->path, sandbox_workspace(parent)) || str_equal(share->origin, ORIGIN_REPOSITORY);
        if (share->writable || (!workspace && (projects || str_equal(share->origin, ORIGIN_COMMAND))))
            g_ptr_array_remove_index(plan->shares, i);
    }
    g_ptr_array_set_size(plan->volumes, 0);
    /* They may need what OnCreate= makes. */
    g_ptr_array_set_size(plan->services, 0);
    g_ptr_array_set_size(plan->on_start, 0);
    list_take(&plan->env, list_from(list_strv(plan->plain_env)));
    record->ephemeral = true;
    /* A search by label means the parent. */
    g_ptr_array_set_size(record->labels, 0);
    if (workspace)
        return record;

    string_set(&record->workspace, sandbox_home(parent));
    plan->no_workspace = false;
    /* A set-up's result is cached for sandboxes that were given no device. */
    g_ptr_array_set_size(plan->devices, 0);
    plan->gpu = false;
    return record;
}

Sandbox *derive_register(const Sandbox *parent, const char *name, const char *prefix, Record *record) {
    g_autofree char *id = id_generate();
    record->name = name ? g_strdup(name) : g_strdup_printf("%s-%.8s", prefix, id);
    record->parent = g_strdup(parent->name);
    record->aside = true;
    record->created = (guint64)(g_get_real_time() / SECONDS);
    Sandbox *sandbox = sandbox_new(parent->owner, id, record, STATE_NEW);
    audit(sandbox, EVENT_CREATE,
          dict_new("template", value_text(record->template), "workspace", value_bytes(record_project(record)), "parent",
                   value_text(parent->name), NULL),
          "created from the sandbox %s (%s)", parent->name, prefix);
    return sandbox;
}

static void tree_seed(Sandbox *sandbox, const char *name, const char *path, const char *const *layers) {
    if (!layers[0])
        return;
    g_autoptr(Tree) tree = tree_new(name, path, layers);
    tree_install(sandbox, tree);
}

void derive_seed_trees(Sandbox *sandbox) {
    g_auto(GStrv) root = dict_strings(sandbox->record->image, "seed");
    tree_seed(sandbox, "home", sandbox_home(sandbox), list_strv(sandbox->record->seed));
    tree_seed(sandbox, "root", "/", (const char *const *)root);
}

bool derive_launch(Sandbox *sandbox, const Caller *caller, int *lease, GError **error) {
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    int ends[2] = {-1, -1};
    bool ready = pipe2(ends, O_CLOEXEC) == 0 || error_errno(error, "cannot open a pipe");
    auto_fd int watched = ends[0];
    *lease = ends[1];
    if (ready && store_create(sandbox, error) && sandbox_start_locked(sandbox, caller, watched, error))
        return true;
    sandbox_remove_locked(sandbox, NULL, "start failed", NULL);
    return false;
}

bool derive_admit(const Sandbox *parent, const Request *request, GError **error) {
    g_autoptr(GPtrArray) weakenings = sandbox_weakenings(parent);
    g_autoptr(GPtrArray) approved = list_new();
    if (!admission_check_template(parent->record->template, error) || !admission_check_wall(parent, error))
        return false;
    disk_measure_user(parent->owner);
    if (!request_authorize(request, ACTION_CREATE, error))
        return false;
    if (!policy_check_present(error))
        return false;
    return weakenings_admit(request, weakenings, approved, error);
}

/* The names of those that a verifier doesn't have, or has with another value. */
static GVariant *variables_lacked(const Sandbox *parent) {
    const Plan *plan = parent->record->plan;
    g_autoptr(GPtrArray) had = list_from(list_strv(plan->env));
    g_autoptr(GPtrArray) names = list_new();

    lending_add_variables(parent, had);
    for (const char *const *assignment = list_strv(had); *assignment; assignment++)
        if (!list_has(plan->plain_env, *assignment))
            g_ptr_array_add(names, g_strndup(*assignment, strcspn(*assignment, "=")));
    list_sort(names);
    return value_bytes_list(list_strv(names));
}

static GVariant *lacks_describe(const Sandbox *parent, GVariant *diff) {
    g_auto(GStrv) ignored = dict_strings(diff, "ignored-paths");
    g_autoptr(GPtrArray) paths = list_new();
    for (char **path = ignored; *path && paths->len < LACKED_PATHS_LIMIT; path++)
        list_add(paths, *path);
    return dict_new("ignored", value_number(dict_number(diff, "ignored")), "ignored-paths",
                    value_bytes_list(list_strv(paths)), "variables", variables_lacked(parent), NULL);
}

static void tree_install_on(Sandbox *sandbox, const Tree *source, const char *const *layers) {
    g_autoptr(Tree) tree = coded_copy(source);
    list_take(&tree->layers, list_from(layers));
    tree_install(sandbox, tree);
}

Sandbox *sandbox_verifier(Sandbox *parent, const Request *request, int *lease, GError **error) {
    if (!sandbox_check_usable(parent, error) || !derive_admit(parent, request, error))
        return NULL;
    g_autoptr(LayerHold) hold = layers_hold(parent->owner);
    g_autoptr(FiberLock) held = fiber_lock(&parent->lock);
    g_autoptr(GVariant) rebuilt = review_rebuild(parent, request, error);
    const Tree *work = record_tree(parent->record, "work");
    const Tree *git = record_tree(parent->record, "git");
    if (!rebuilt || !quota_check_new(parent->owner, error))
        return NULL;
    g_autoptr(Sandbox) sandbox = derive_register(parent, NULL, "verify", derive_clean_record(parent, true));
    g_auto(GStrv) layers = dict_strings(rebuilt, "layers");
    sandbox->record->reviewed = true;
    value_set(&sandbox->record->verifies,
              dict_new("id", value_text(parent->id), "hash", value_text(dict_string(rebuilt, "hash")), "lacks",
                       lacks_describe(parent, rebuilt), NULL));
    tree_install_on(sandbox, work, (const char *const *)layers);
    if (git)
        tree_install_on(sandbox, git, list_strv(git->base));
    derive_seed_trees(sandbox);
    g_clear_pointer(&held, fiber_unlock);
    return derive_launch(sandbox, request->caller, lease, error) ? g_steal_pointer(&sandbox) : NULL;
}
