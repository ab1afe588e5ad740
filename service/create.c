#include "service/create.h"

#include "common/layout.h"
#include "common/path.h"
#include "common/text.h"
#include "service/audit.h"
#include "service/lifecycle.h"
#include "service/limits.h"
#include "service/shares.h"
#include "service/store.h"
#include "service/workers.h"

#define PLAN_PATIENCE (30 * SECONDS)
#define PLAN_LIMIT ((size_t)1 << 20)

/* What a sandbox of this user can write to. Files there are not the user's word, and neither are links. */
static GVariant *untrusted_folders(uid_t owner) {
    g_autoptr(GPtrArray) sandboxes = sandboxes_of(owner);
    g_autoptr(GHashTable) folders = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (unsigned i = 0; i < sandboxes->len; i++) {
        g_autoptr(GVariant) plan = dict_child(((Sandbox *)sandboxes->pdata[i])->record, "plan");
        g_autoptr(GPtrArray) shares = dict_children(plan, "shares");
        for (unsigned j = 0; j < shares->len; j++)
            if (dict_flag(shares->pdata[j], "writable"))
                g_hash_table_add(folders, g_strdup(dict_string(shares->pdata[j], "path")));
    }
    g_autofree const char **paths = (const char **)g_hash_table_get_keys_as_array(folders, NULL);
    return value_bytes_list(paths);
}

GVariant *planner_ask(const char *job, const Caller *caller, GVariant *options, bool options_only, GError **error) {
    g_autoptr(GVariant) env = g_variant_lookup_value(options, "caller-env", NULL);
    GVariant *request =
        dict_new("uid", value_number(caller->uid), "groups", caller->groups, "caller-env", env, "options", options,
                 "options-only", value_flag(options_only), "untrusted", untrusted_folders(caller->uid), NULL);
    return workers_run(&(Job){.name = job, .user = caller->uid, .request = request, .timeout = PLAN_PATIENCE}, error);
}

GVariant *templates_describe(const Caller *caller, GVariant *options, GError **error) {
    g_autoptr(GVariant) reply = planner_ask("templates", caller, options, false, error);
    g_autoptr(GPtrArray) templates = reply ? dict_children(reply, "templates") : NULL;
    return templates ? dicts_pack(templates) : NULL;
}

G_STATIC_ASSERT(RULES_LIMIT == SHARES_LIMIT);

static bool options_check(GVariant *options, GError **error) {
    const char *name = dict_string(options, "name");
    const char *template = dict_string(options, "template");
    g_auto(GStrv) env = dict_strings(options, "env");
    g_autoptr(GVariant) settings = settings_parse(NULL, options, error);
    if (!settings || (name && !name_check("sandbox", name, error)) ||
        (template && !name_check("template", template, error)) || !assignments_check((const char *const *)env, error))
        return false;
    for (const char *const *key = STRV("allow", "read-only", "read-write", "volume"); *key; key++) {
        g_auto(GStrv) values = dict_strings(options, *key);
        if (g_strv_length(values) > SHARES_LIMIT)
            return error_set(error, ERROR_LIMIT, "a sandbox can have at most %d rules and %d shared paths", RULES_LIMIT,
                             SHARES_LIMIT);
    }
    return true;
}

/* The sandbox that the request would resume. NULL with no error if there is none. */
static Sandbox *existing_find(const Creation *creation, const char *workspace, GError **error) {
    const char *name = dict_string(creation->request.options, "name");
    bool resume = dict_flag(creation->request.options, "resume") && !dict_flag(creation->request.options, "ephemeral");
    Sandbox *found = name                  ? sandboxes_find_name(creation->request.caller->uid, name)
                     : resume && workspace ? sandboxes_find_folder(creation->request.caller->uid, workspace, error)
                                           : NULL;
    if (!found || (resume && !sandbox_is_ephemeral(found)))
        return found ? sandbox_ref(found) : NULL;
    error_format(error, ERROR_CONFLICT, "you already have a sandbox named '%s'", found->name);
    return NULL;
}

static bool contradiction(const Sandbox *sandbox, const char *relation, const char *option, const char *value,
                          GError **error) {
    g_autofree char *shown = text_quote(value);
    return error_set(error, ERROR_CONFLICT,
                     "the sandbox '%s' was made %s --%s %s, and start does not change that: leave the option out, "
                     "give a new sandbox another name, or remove this one with `sandboxctl rm %s`",
                     sandbox->name, relation, option, shown, sandbox->name);
}

static bool plan_has(GVariant *plan, const char *key, const char *value) {
    g_auto(GStrv) values = dict_strings(plan, key);
    g_autoptr(GPtrArray) shares = dict_children(plan, "shares");
    for (unsigned i = 0; g_str_has_prefix(key, "read-") && i < shares->len; i++)
        if (str_equal(dict_string(shares->pdata[i], "path"), value))
            return dict_flag(shares->pdata[i], "writable") == str_equal(key, "read-write");
    return g_strv_contains((const char *const *)values, value);
}

/* Asking for less than the sandbox has is no contradiction. */
static bool options_agree(const Sandbox *sandbox, GVariant *settled, GError **error) {
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    g_autoptr(GVariant) original = dict_child(sandbox->record, "options");
    for (const char *const *key = STRV("template", "workspace"); *key; key++)
        if (dict_has(settled, *key) && !str_equal(dict_string(settled, *key), dict_string(sandbox->record, *key)))
            return contradiction(sandbox, "with", *key, dict_string(sandbox->record, *key), error);
    for (const char *const *key = STRV("allow", "read-only", "read-write", "volume", "env"); *key; key++) {
        g_auto(GStrv) values = dict_strings(settled, *key);
        for (char **value = values; *value; value++) {
            if ((str_equal(*key, "allow") && plan_has(original, *key, *value)) || plan_has(plan, *key, *value) ||
                (str_equal(*key, "allow") && plan_has(plan, "registries", *value)))
                continue;
            bool secret = str_equal(*key, "env");
            g_autofree char *shown = g_strndup(*value, secret ? strcspn(*value, "=") : strlen(*value));
            return contradiction(sandbox, secret ? "without this value of" : "without", *key, shown, error);
        }
    }
    return true;
}

/* The template's, and over them the request's, which options_check() has seen. */
static GVariant *settings_merge(const Creation *creation, GVariant *planned) {
    g_autoptr(GVariant) base = dict_child(planned, "settings");
    return settings_parse(base, creation->request.options, NULL);
}

static bool settings_agree(const Sandbox *sandbox, GVariant *options, GError **error) {
    g_autoptr(GVariant) given = settings_parse(NULL, options, NULL);
    for (Setting setting = 0; setting < SETTINGS; setting++) {
        const char *name = SETTING_NAMES[setting];
        g_autofree char *current = setting_format(setting, sandbox_setting(sandbox, setting));
        if (dict_has(given, name) && dict_number(given, name) != sandbox_setting(sandbox, setting))
            return error_set(error, ERROR_CONFLICT,
                             "the sandbox '%s' has --%s %s: change that with `sandboxctl set %s --%s ...`",
                             sandbox->name, name, current, sandbox->name, name);
    }
    return true;
}

/* The plan comes from a process of the user's, so it is only a request. Adds what weakens the sandbox to weakened. */
static bool plan_admit(Creation *creation, GVariant *planned, GPtrArray *weakened, GError **error) {
    g_autoptr(GVariant) plan = dict_child(planned, "plan");
    g_autoptr(GVariant) user = dict_child(planned, "user");
    g_autoptr(GPtrArray) shares = dict_children(plan, "shares");
    g_autoptr(Rules) rules = rules_from_plan(plan, error);
    if (!rules)
        return false;
    if (shares->len > SHARES_LIMIT || g_variant_get_size(plan) > PLAN_LIMIT)
        return error_set(error, ERROR_LIMIT, "a sandbox can have at most %d shared paths and 1 MiB of settings",
                         SHARES_LIMIT);
    if (!dict_has(user, "uid") || dict_number(user, "uid") != creation->request.caller->uid ||
        !path_is_clean(dict_string(user, "home")))
        return error_set(error, ERROR_FAILED, "the plan is for another user");
    bool unsafe = false;
    for (unsigned i = 0; i < shares->len; i++)
        if (!share_check(dict_string(shares->pdata[i], "path"), dict_string(user, "home"), creation->request.options,
                         &unsafe, error))
            return false;
    if (unsafe)
        list_add(weakened, "unsafe-paths");
    g_autoptr(GVariant) settings = settings_merge(creation, planned);
    if (!limits_check(settings, error))
        return false;
    return weakened->len == 0 || creation->request.authorize(creation->request.data, ACTION_WEAKEN, error);
}

static char *name_choose(uid_t owner, const char *workspace, const char *id, bool ephemeral) {
    if (ephemeral)
        return g_strdup_printf("run-%.8s", id);
    g_autofree char *base = g_path_get_basename(workspace);
    g_strcanon(base, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-", '-');
    g_autofree char *stem = g_strndup(base + strspn(base, "._-"), NAME_LIMIT - 8);
    char *name = g_strdup(*stem ? stem : "sandbox");
    for (unsigned n = 2; sandboxes_find_name(owner, name); n++) {
        g_free(name);
        name = g_strdup_printf("%s-%u", *stem ? stem : "sandbox", n);
    }
    return name;
}

static Sandbox *sandbox_register(const Creation *creation, GVariant *planned, GPtrArray *weakened) {
    g_autoptr(GVariant) options = dict_child(planned, "options");
    g_autoptr(GVariant) user = dict_child(planned, "user");
    g_autoptr(GVariant) plan = dict_child(planned, "plan");
    g_autoptr(GVariant) settings = settings_merge(creation, planned);
    const char *given = dict_string(creation->request.options, "name");
    const char *template = dict_has(options, "template") ? dict_string(options, "template") : "base";
    const char *workspace = dict_string(options, "workspace");
    bool ephemeral = dict_flag(creation->request.options, "ephemeral");
    g_autofree char *id = id_generate();
    g_autofree char *name =
        given ? g_strdup(given) : name_choose(creation->request.caller->uid, workspace, id, ephemeral);
    GVariant *record =
        dict_new("name", value_text(name), "unnamed", value_flag(!given), "ephemeral", value_flag(ephemeral), //
                 "created", value_number((guint64)(g_get_real_time() / SECONDS)),                             //
                 "template", value_text(template), "workspace", value_bytes(workspace),                       //
                 "weakened", value_texts(list_strv(weakened)), "options", options, "user", user, "plan", plan,
                 "settings", settings, NULL);
    return sandbox_new(creation->request.caller->uid, id, name, record, STATE_NEW);
}

static bool sandbox_establish(Sandbox *sandbox, Creation *creation, GError **error) {
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    const char *template = dict_string(sandbox->record, "template");
    int lease[2] = {-1, -1};
    audit(sandbox, EVENT_CREATE,
          dict_new("template", value_text(template), "workspace", value_bytes(sandbox_workspace(sandbox)), NULL),
          "created from the template %s for %s", template, sandbox_workspace(sandbox));
    bool ready =
        !sandbox_is_ephemeral(sandbox) || pipe2(lease, O_CLOEXEC) == 0 || error_errno(error, "cannot open a pipe");
    auto_fd int watched = lease[0];
    creation->lease = lease[1];
    if (ready && store_create(sandbox, error) &&
        sandbox_start_locked(sandbox, creation->request.caller, watched, error))
        return true;
    sandbox_remove_locked(sandbox, NULL, "start failed", NULL);
    return false;
}

static bool sandbox_resume(Sandbox *sandbox, const Creation *creation, GVariant *planned, GError **error) {
    g_autoptr(GVariant) settled = dict_child(planned, "options");
    return (sandbox->state == STATE_DAMAGED ||
            (options_agree(sandbox, settled, error) && settings_agree(sandbox, creation->request.options, error))) &&
           sandbox_start(sandbox, creation->request.caller, error);
}

/* Works out a plan, or for a sandbox that exists, only the options' canonical spelling. */
static GVariant *plan_request(Creation *creation, const Sandbox *existing, const char *workspace, GError **error) {
    if (existing && !dict_has(creation->request.options, "workspace"))
        workspace = sandbox_workspace(existing);
    g_autoptr(GVariant) options =
        g_variant_ref_sink(dict_with(creation->request.options, "workspace", value_bytes(workspace), NULL));
    if (existing && existing->state == STATE_DAMAGED)
        return g_variant_ref_sink(dict_new(NULL));
    if (!workspace) {
        error_format(error, ERROR_INVALID, "the current folder is gone or was not given: name a workspace");
        return NULL;
    }
    if (!existing && !creation->request.authorize(creation->request.data, ACTION_CREATE, error))
        return NULL;
    return planner_ask("plan", creation->request.caller, options, existing != NULL, error);
}

Sandbox *sandbox_create(Creation *creation, GError **error) {
    const char *workspace = dict_string(creation->request.options,
                                        dict_has(creation->request.options, "workspace") ? "workspace" : "directory");
    g_autoptr(GError) failure = NULL;
    g_autoptr(GPtrArray) weakened = list_new();
    if (!options_check(creation->request.options, error))
        return NULL;
    g_autoptr(Sandbox) sandbox = existing_find(creation, workspace, &failure);
    g_autoptr(GVariant) planned = failure ? NULL : plan_request(creation, sandbox, workspace, &failure);
    if (planned && !sandbox && plan_admit(creation, planned, weakened, &failure)) {
        /* The real path is known only now, and another request may have come meanwhile. From here to
         * sandbox_register() nothing waits. */
        g_autoptr(GVariant) settled = dict_child(planned, "options");
        sandbox = existing_find(creation, dict_string(settled, "workspace"), &failure);
    }
    g_autoptr(GPtrArray) all = sandboxes_of(creation->request.caller->uid);
    if (!failure && !sandbox && all->len >= SANDBOXES_PER_USER)
        error_format(&failure, ERROR_LIMIT, "you have %d sandboxes, which is the limit: remove some",
                     SANDBOXES_PER_USER);
    if (failure) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return NULL;
    }
    if (sandbox)
        return sandbox_resume(sandbox, creation, planned, error) ? g_steal_pointer(&sandbox) : NULL;
    sandbox = sandbox_register(creation, planned, weakened);
    creation->created = true;
    creation->notices = dict_strings(planned, "notices");
    return sandbox_establish(sandbox, creation, error) ? g_steal_pointer(&sandbox) : NULL;
}
