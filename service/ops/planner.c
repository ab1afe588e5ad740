#include "service/ops/planner.h"

#include "common/base/path.h"
#include "common/protocol/layout.h"
#include "service/model/project.h"
#include "service/model/workers.h"
#include "service/ops/trust.h"
#include "service/policy/admission.h"
#include "service/policy/policy.h"
#include "service/storage/writable-store.h"

#define PLAN_PATIENCE (30 * SECONDS)
#define PLAN_LIMIT ((size_t)1 << 20)
#define LEARNED_LIMIT 131072

static const Field proposal_fields[] = {
    {"user", FIELD_STRUCT, offsetof(Proposal, user), .required = true, .schema = &identity_schema},
    {"plan", FIELD_STRUCT, offsetof(Proposal, plan), .required = true, .schema = &plan_schema},
    {"options", FIELD_DICT, offsetof(Proposal, options)},
    {"settings", FIELD_DICT, offsetof(Proposal, settings)},
    {"origins", FIELD_DICT, offsetof(Proposal, origins)},
    {"project", FIELD_DICT, offsetof(Proposal, project)},
    {"template", FIELD_TEXT, offsetof(Proposal, template)},
    {"image-name", FIELD_TEXT, offsetof(Proposal, image_name)},
    {"image", FIELD_DICT, offsetof(Proposal, image)},
    {"notices", FIELD_TEXTS, offsetof(Proposal, notices)},
    {"stamp", FIELD_DICT, offsetof(Proposal, stamp)},
    {NULL},
};
const Schema proposal_schema = {sizeof(Proposal), proposal_fields};

static GVariant *value_copy(GVariant *value) {
    g_autoptr(GBytes) bytes = g_bytes_new(g_variant_get_data(value), g_variant_get_size(value));
    return g_variant_ref_sink(g_variant_new_from_bytes(g_variant_get_type(value), bytes, false));
}

/* The name of the sandbox whose workspace the options give, for a message. */
static const char *resident_name(uid_t owner, GVariant *options) {
    const char *name = dict_string(options, "name");
    const char *workspace = dict_string(options, "workspace");
    const Sandbox *found = NULL;
    if (workspace)
        found = name ? sandboxes_find_name(owner, name) : sandboxes_find_folder(owner, workspace, NULL);
    return found && str_equal(sandbox_workspace(found), workspace) ? found->name : NULL;
}

static GVariant *planner_run(Job job, const Caller *caller, GVariant *options, bool options_only, GError **error) {
    static GHashTable *known; /* what each user's last plan learned, which only their own plans are told */
    known = known ? known : g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_variant_unref);
    g_autoptr(GVariant) env = g_variant_lookup_value(options, "caller-env", NULL);
    g_auto(Fds) fds = {0};
    int writable = writable_store_open(caller->uid);
    if (writable < 0 && errno != ENOENT) {
        error_format_errno(error, "cannot read which folders your sandboxes could write to");
        return NULL;
    }
    int trusted = trust_open(caller->uid);
    job.user = caller->uid;
    job.fds = &fds;
    job.timeout = PLAN_PATIENCE;
    job.request =
        dict_new("uid", value_number(caller->uid), "groups", caller->groups, "caller-env", env, "options", options,
                 "options-only", value_flag(options_only), "untrusted", sandboxes_writable_folders(caller->uid),
                 "policy", policy_for_workers(), "trusted-projects", fds_give(&fds, &trusted), "once-writable",
                 fds_give(&fds, &writable), "known", g_hash_table_lookup(known, GUINT_TO_POINTER(caller->uid)),
                 "sandbox", value_text(options_only ? resident_name(caller->uid, options) : NULL), NULL);
    GVariant *reply = workers_run(&job, error);
    g_autoptr(GVariant) learned = dict_child(reply, "learned");
    /* A copy, since a child would keep the whole reply, with the caller's variables. */
    if (dict_has(reply, "learned") && g_variant_get_size(learned) <= LEARNED_LIMIT)
        g_hash_table_insert(known, GUINT_TO_POINTER(caller->uid), value_copy(learned));
    return reply;
}

GVariant *planner_ask(const char *job, const Caller *caller, GVariant *options, bool options_only, GError **error) {
    return planner_run((Job){.name = job}, caller, options, options_only, error);
}

GVariant *planner_ask_ahead(const Caller *caller, GVariant *options, Permission *needed, GError **error) {
    return planner_run((Job){.name = "plan", .needed = needed}, caller, options, false, error);
}

GVariant *templates_describe(const Caller *caller, GVariant *options, GError **error) {
    g_autoptr(GVariant) reply = planner_ask("templates", caller, options, false, error);
    g_autoptr(GPtrArray) templates = reply ? dict_children(reply, "templates") : NULL;
    return templates ? dicts_pack(templates) : NULL;
}

Proposal *proposal_parse(GVariant *reply, GError **error) {
    g_autoptr(GVariant) plan = dict_child(reply, "plan");
    g_autoptr(GVariant) shares = dict_lookup(plan, "shares", "aa{sv}");
    if (g_variant_get_size(plan) > PLAN_LIMIT || (shares && g_variant_n_children(shares) > SHARES_LIMIT)) {
        error_format(error, ERROR_LIMIT, "a sandbox can have at most %d shared paths and 1 MiB of settings",
                     SHARES_LIMIT);
        return NULL;
    }
    /* A record keeps parts of the proposal, and each part keeps the whole buffer that it lies in. */
    g_autoptr(GVariant) parts = g_variant_ref_sink(dict_without(reply, STRV("learned")));
    g_autoptr(GVariant) copy = value_copy(parts);
    Proposal *proposal = coded_decode(&proposal_schema, copy, error);
    if (!proposal)
        g_prefix_error(error, "the plan is malformed: ");
    return proposal;
}

static bool caches_check(const Plan *plan, const char *home, GError **error) {
    for (unsigned i = 0; i < plan->caches->len; i++) {
        g_autoptr(Share) source = coded_new(&share_schema);
        source->path = g_strdup(dict_string(plan->caches->pdata[i], "source"));
        if (!share_check(source, home, NULL, error))
            return error_prefix(error, "Cache=: ");
    }
    return true;
}

bool proposal_check(const Proposal *proposal, uid_t owner, GVariant *options, const Plan *present, GError **error) {
    const Plan *plan = proposal->plan;
    const char *home = proposal->user->home;
    if (proposal->user->uid != owner || !path_is_clean(home))
        return error_set(error, ERROR_FAILED, "the plan is for another user");
    if (!admission_check_extras(plan, owner, error) || !plan_check_services(plan, error))
        return false;
    if (!plan_check_isolation(plan, error) || !rules_check(plan->rules, error) || !caches_check(plan, home, error))
        return false;
    for (unsigned i = 0; i < plan->shares->len; i++) {
        const Share *share = plan->shares->pdata[i];
        const Share *kept = present ? share_find(present->shares, share->path) : NULL;
        bool is_new = !kept || !coded_equal(kept, share, NULL);
        if (is_new && !share_check(share, home, options, error))
            return false;
    }
    return true;
}

GVariant *origins_claim(GVariant *origins, GVariant *options) {
    g_auto(GVariantDict) all = G_VARIANT_DICT_INIT(origins);
    for (Setting setting = 0; setting <= SETTINGS; setting++) {
        const char *name = setting < SETTINGS ? SETTING_NAMES[setting] : "network";
        if (dict_has(options, name))
            g_variant_dict_insert_value(&all, name, value_text(ORIGIN_COMMAND));
    }
    return g_variant_dict_end(&all);
}
