#include "service/ops/derive.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/timers.h"
#include "service/model/audit.h"
#include "service/model/store.h"
#include "service/ops/review.h"
#include "service/ops/snapshot.h"
#include "service/policy/admission.h"
#include "service/policy/policy.h"
#include "service/secrets/lending.h"
#include "service/storage/disk.h"
#include "service/storage/tree.h"

#define FORKS_LIMIT 256
#define VERIFICATIONS_KEPT 64
#define LACKED_PATHS_LIMIT 100
#define INHERITED                                                                                                      \
    STRV("template", "workspace", "approved", "options", "user", "settings", "origins", "project", "withdrawn",        \
         "proxy", "was-writable", "commits", "hidden", "seed", "ssh-agents", "image")

/* A host port belongs to one sandbox, and an approval to one run. */
static GVariant *rules_inherit(GVariant *plan) {
    g_autoptr(GPtrArray) rules = dict_children(plan, "rules");
    for (unsigned i = rules->len; i-- > 0;)
        if (str_equal(dict_string(rules->pdata[i], "kind"), "publish") || dict_flag(rules->pdata[i], "until-stopped"))
            g_ptr_array_remove_index(rules, i);
    return dicts_pack(rules);
}

static GVariant *record_inherit(const Sandbox *parent) {
    g_autoptr(GVariant) plan = dict_child(parent->record, "plan");
    g_auto(GVariantDict) record = G_VARIANT_DICT_INIT(NULL);
    for (const char *const *key = INHERITED; *key; key++) {
        g_autoptr(GVariant) value = g_variant_lookup_value(parent->record, *key, NULL);
        if (value)
            g_variant_dict_insert_value(&record, *key, value);
    }
    g_variant_dict_insert_value(&record, "salt", value_text(lending_salt(parent)));
    g_variant_dict_insert_value(&record, "plan", dict_with(plan, "rules", rules_inherit(plan), NULL));
    return g_variant_ref_sink(g_variant_dict_end(&record));
}

GVariant *derive_fork_record(const Sandbox *parent) {
    return record_inherit(parent);
}

GVariant *derive_clean_record(const Sandbox *parent, bool workspace) {
    g_autoptr(GVariant) record = record_inherit(parent);
    g_autoptr(GVariant) plan = dict_child(record, "plan");
    g_autoptr(GPtrArray) shares = dict_children(plan, "shares");
    g_autofree char *home = sandbox_home(parent);
    g_autoptr(GVariant) env = g_variant_lookup_value(plan, "plain-env", NULL);
    g_autoptr(GPtrArray) rules = dict_children(plan, "rules");
    for (unsigned i = rules->len; i-- > 0;)
        if (g_strv_contains(CREDENTIAL_KINDS, dict_string(rules->pdata[i], "kind")))
            g_ptr_array_remove_index(rules, i);
    for (unsigned i = shares->len; i-- > 0;) {
        const char *origin = dict_string(shares->pdata[i], "origin");
        bool projects = path_within(dict_string(shares->pdata[i], "path"), sandbox_workspace(parent)) ||
                        str_equal(origin, ORIGIN_REPOSITORY);
        if (dict_flag(shares->pdata[i], "writable") || (!workspace && (projects || str_equal(origin, ORIGIN_COMMAND))))
            g_ptr_array_remove_index(shares, i);
    }
    /* A set-up's result is cached for sandboxes that were given no device. */
    GVariant *devices = workspace ? NULL : value_bytes_list((const char *[]){NULL});
    return dict_with(record, "ephemeral", value_flag(true), "workspace", value_bytes(workspace ? NULL : home), "plan",
                     dict_with(plan, "device", devices, "gpu", workspace ? NULL : value_flag(false), "rules",
                               dicts_pack(rules), "shares", dicts_pack(shares), "volume",
                               value_bytes_list((const char *[]){NULL}), "env", env, NULL),
                     NULL);
}

Sandbox *derive_register(const Sandbox *parent, const char *name, const char *prefix, GVariant *given) {
    g_autoptr(GVariant) record = g_variant_ref_sink(given);
    g_autofree char *id = id_generate();
    g_autofree char *chosen = name ? g_strdup(name) : g_strdup_printf("%s-%.8s", prefix, id);
    /* "aside" keeps it from counting as its folder's sandbox. */
    Sandbox *sandbox =
        sandbox_new(parent->owner, id, chosen,
                    dict_with(record, "name", value_text(chosen), "parent", value_text(parent->name), "aside",
                              value_flag(true), "created", value_number((guint64)(g_get_real_time() / SECONDS)), NULL),
                    STATE_NEW);
    audit(sandbox, EVENT_CREATE,
          dict_new("template", value_text(dict_string(record, "template")), "workspace",
                   value_bytes(sandbox_workspace(sandbox)), "parent", value_text(parent->name), NULL),
          "created from the sandbox %s (%s)", parent->name, prefix);
    return sandbox;
}

static void tree_sow(Sandbox *sandbox, const char *name, const char *path, GVariant *about) {
    g_auto(GStrv) layers = dict_strings(about, "seed");
    if (layers[0])
        tree_put(sandbox, name,
                 tree_renewed(dict_new("name", value_text(name), "path", value_bytes(path), "layers",
                                       value_texts((const char *const *)layers), NULL)));
}

void derive_sow(Sandbox *sandbox) {
    g_autofree char *home = sandbox_home(sandbox);
    g_autoptr(GVariant) image = dict_child(sandbox->record, "image");
    tree_sow(sandbox, "home", home, sandbox->record);
    tree_sow(sandbox, "root", "/", image);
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

static bool creation_admit(const Sandbox *parent, const Request *request, GError **error) {
    g_autoptr(GPtrArray) weakenings = sandbox_weakenings(parent);
    g_autoptr(GPtrArray) approved = list_new();
    if (!admission_check_template(dict_string(parent->record, "template"), error))
        return false;
    disk_measure_user(parent->owner);
    return request_authorize(request, ACTION_CREATE, error) && policy_check_present(error) &&
           weakenings_admit(request, weakenings, approved, error);
}

/* The names of those that a verifier doesn't have, or has with another value. */
static GVariant *variables_lacked(const Sandbox *parent) {
    g_autoptr(GVariant) plan = dict_child(parent->record, "plan");
    g_auto(GStrv) given = dict_strings(plan, "env");
    g_auto(GStrv) plain = dict_strings(plan, "plain-env");
    g_autoptr(GPtrArray) had = list_new();
    g_autoptr(GPtrArray) names = list_new();
    for (char **assignment = given; *assignment; assignment++)
        list_add(had, *assignment);
    lending_add_variables(parent, had);
    for (const char *const *assignment = list_strv(had); *assignment; assignment++)
        if (!g_strv_contains((const char *const *)plain, *assignment))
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

Sandbox *sandbox_verifier(Sandbox *parent, const Request *request, int *lease, GError **error) {
    if (!sandbox_check_usable(parent, error) || !creation_admit(parent, request, error))
        return NULL;
    g_autoptr(LayerHold) hold = layers_hold(parent->owner);
    g_autoptr(FiberLock) held = fiber_lock(&parent->lock);
    g_autoptr(GVariant) rebuilt = review_rebuild(parent, request, error);
    g_autoptr(GVariant) work = tree_get(parent, "work");
    g_autoptr(GVariant) git = tree_get(parent, "git");
    if (!rebuilt || !admission_check_new(parent->owner, error))
        return NULL;
    g_autoptr(Sandbox) sandbox = derive_register(parent, NULL, "verify", derive_clean_record(parent, true));
    g_autoptr(GVariant) layers = g_variant_lookup_value(rebuilt, "layers", NULL);
    g_autoptr(GVariant) history = git ? g_variant_lookup_value(git, "base", NULL) : NULL;
    sandbox_update(sandbox, "reviewed", value_flag(true), "verifies",
                   dict_new("id", value_text(parent->id), "hash", value_text(dict_string(rebuilt, "hash")), "lacks",
                            lacks_describe(parent, rebuilt), NULL));
    tree_put(sandbox, "work", tree_renewed(dict_with(work, "layers", layers, NULL)));
    if (git)
        tree_put(sandbox, "git", tree_renewed(dict_with(git, "layers", history, NULL)));
    derive_sow(sandbox);
    g_clear_pointer(&held, fiber_unlock);
    return derive_launch(sandbox, request->caller, lease, error) ? g_steal_pointer(&sandbox) : NULL;
}

static void note_main(void *data) {
    g_autoptr(Sandbox) parent = data;
    if (parent->state != STATE_REMOVED)
        store_save(parent, NULL);
}

void verification_note(const Sandbox *sandbox, guint64 process, const char *command, guint64 status) {
    g_autoptr(GVariant) verifies = dict_child(sandbox->record, "verifies");
    Sandbox *parent = process == 1 && dict_has(verifies, "id") ? sandboxes_get(dict_string(verifies, "id")) : NULL;
    if (!parent || parent->state == STATE_DAMAGED)
        return;
    const char *hash = dict_string(verifies, "hash");
    g_autoptr(GVariant) result =
        g_variant_ref_sink(dict_new("hash", value_text(hash), "command", value_text(command), "exit-status",
                                    value_number(status), "verifier", value_text(sandbox->name), NULL));
    g_autoptr(GPtrArray) all = dict_children(parent->record, "verifications");
    audit(parent, EVENT_VERIFY, result, "exit status %u from %s, on the diff %.12s", (unsigned)status,
          command ? command : "", hash);
    dicts_add(all, dict_with(result, "time", value_number((guint64)(g_get_real_time() / SECONDS)), NULL));
    g_ptr_array_remove_range(all, 0, all->len - MIN(all->len, VERIFICATIONS_KEPT));
    sandbox_update(parent, "verifications", dicts_pack(all));
    fiber_spawn(note_main, sandbox_ref(parent));
}

/* The name itself for one fork, and otherwise the first free NAME-N. */
static char *fork_name(const Sandbox *parent, GVariant *options, GError **error) {
    const char *given = dict_string(options, "name");
    if (given && !name_check("sandbox", given, error))
        return NULL;
    if (given && !dict_has(options, "count") && sandboxes_find_name(parent->owner, given)) {
        error_format(error, ERROR_CONFLICT, "you already have a sandbox named '%s'", given);
        return NULL;
    }
    if (given && !dict_has(options, "count"))
        return g_strdup(given);
    for (unsigned n = 1;; n++) {
        g_autofree char *name = g_strdup_printf("%.*s-%u", NAME_LIMIT - 5, given ? given : parent->name, n);
        if (!sandboxes_find_name(parent->owner, name))
            return g_steal_pointer(&name);
    }
}

/* trees may lack a workspace, which the first fork then freezes for them all. */
static Sandbox *fork_make(const Sandbox *parent, GVariant *record, GPtrArray *trees, const Request *request,
                          GPtrArray *notices, GError **error) {
    g_autofree char *name =
        admission_check_new(parent->owner, error) ? fork_name(parent, request->options, error) : NULL;
    if (!name)
        return NULL;
    g_autoptr(Sandbox) sandbox =
        derive_register(parent, name, "fork", dict_with(record, "reviewed", value_flag(true), NULL));
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    for (unsigned i = 0; i < trees->len; i++)
        tree_put(sandbox, dict_string(trees->pdata[i], "name"), tree_renewed(trees->pdata[i]));
    bool ready = trees_have_project(trees) || trees_freeze_project(sandbox, request->caller, notices, error);
    g_ptr_array_set_size(trees, 0);
    g_ptr_array_extend_and_steal(trees, dict_children(sandbox->record, "trees"));
    guint64 now = (guint64)g_get_real_time();
    sandbox_update(sandbox, "started-at", value_number(now), "stopped-at", value_number(now));
    if (!ready || !store_create(sandbox, error)) {
        sandbox_remove_locked(sandbox, NULL, "fork failed", NULL);
        return NULL;
    }
    sandbox_enter(sandbox, STATE_STOPPED);
    timers_sync(sandbox);
    return g_steal_pointer(&sandbox);
}

GPtrArray *sandbox_fork(Sandbox *parent, const Request *request, GPtrArray *notices, GError **error) {
    const char *label = dict_string(request->options, "label");
    guint64 count = dict_has(request->options, "count") ? dict_number(request->options, "count") : 1;
    g_autofree char *first = fork_name(parent, request->options, error);
    if (!first ||
        ((count == 0 || count > FORKS_LIMIT) &&
         !error_set(error, ERROR_LIMIT, "--count must be from 1 to %d", FORKS_LIMIT)) ||
        !sandbox_check_usable(parent, error) || !creation_admit(parent, request, error))
        return NULL;
    g_autoptr(LayerHold) hold = layers_hold(parent->owner);
    g_autoptr(FiberLock) held = label ? NULL : sandbox_claim(parent);
    g_autoptr(GVariant) snapshot = label ? snapshot_find(parent, label, error) : NULL;
    g_autoptr(GPtrArray) trees = snapshot ? dict_children(snapshot, "trees")
                                 : label  ? NULL
                                          : trees_capture(parent, false, error);
    g_autoptr(GVariant) record = record_inherit(parent);
    g_autoptr(GPtrArray) forks = g_ptr_array_new_with_free_func((GDestroyNotify)sandbox_unref);
    g_clear_pointer(&held, fiber_unlock);
    layers_collect(parent->owner);
    while (trees && forks->len < count) {
        Sandbox *made = fork_make(parent, record, trees, request, notices, error);
        if (made) {
            g_ptr_array_add(forks, made);
            continue;
        }
        if (forks->len > 0)
            g_prefix_error(error, "only %u of the forks were made: ", forks->len);
        return NULL;
    }
    return trees ? g_steal_pointer(&forks) : NULL;
}
