#include "service/ops/follow-git.h"

#include "common/base/path.h"
#include "common/protocol/layout.h"
#include "service/lifecycle/lifecycle.h"
#include "service/model/store.h"
#include "service/ops/replan.h"

/* The keys of a plan's "git" that come from the settings. Where the repository is stays as it was. */
#define SETTINGS_KEYS STRV("excludes", "hooks", "signer", "settings-hash", "notices")

static bool file_is_gits(GVariant *file) {
    const char *path = dict_string(file, "path");
    return g_str_has_prefix(path, "/etc/git") || path_within(path, GIT_SETTINGS_INSIDE);
}

static bool share_is_gits(const Share *share) {
    return str_equal(share->origin, ORIGIN_GIT_SETTINGS);
}

/* Each replaces git's entries in the plan with those of fresh. */
static void files_merge(Plan *plan, const Plan *fresh) {
    for (unsigned i = plan->files->len; i-- > 0;)
        if (file_is_gits(plan->files->pdata[i]))
            g_ptr_array_remove_index(plan->files, i);
    for (unsigned i = 0; i < fresh->files->len; i++)
        if (file_is_gits(fresh->files->pdata[i]))
            dicts_add(plan->files, fresh->files->pdata[i]);
}

static void shares_merge(const Sandbox *sandbox, Plan *plan, const Plan *fresh) {
    for (unsigned i = plan->shares->len; i-- > 0;)
        if (share_is_gits(plan->shares->pdata[i]))
            g_ptr_array_remove_index(plan->shares, i);
    for (unsigned i = 0; i < fresh->shares->len; i++) {
        const Share *share = fresh->shares->pdata[i];
        if (share_is_gits(share) && !share_find(plan->shares, share->path) &&
            !record_has_withdrawn(sandbox->record, "share", share->path))
            g_ptr_array_add(plan->shares, coded_ref(share));
    }
}

static GVariant *git_merge(GVariant *old, GVariant *fresh) {
    g_auto(GVariantDict) git = G_VARIANT_DICT_INIT(old);
    for (const char *const *key = SETTINGS_KEYS; *key; key++) {
        g_autoptr(GVariant) value = dict_lookup(fresh, *key, NULL);
        g_variant_dict_remove(&git, *key);
        if (value)
            g_variant_dict_insert_value(&git, *key, value);
    }
    return g_variant_dict_end(&git);
}

static void news_tell(GVariant *old, GVariant *fresh, GPtrArray *notices) {
    g_auto(GStrv) told = dict_strings(old, "notices");
    g_auto(GStrv) all = dict_strings(fresh, "notices");
    for (char **notice = all; *notice; notice++)
        if (!g_strv_contains((const char *const *)told, *notice))
            list_add(notices, *notice);
}

static bool settings_replace(Sandbox *sandbox, const Request *request, GPtrArray *notices, GError **error) {
    g_autoptr(Proposal) proposal = replan_ask(sandbox, request, sandbox_workspace(sandbox), error);
    if (!proposal)
        return false;
    g_autoptr(FiberLock) held = sandbox_claim(sandbox);
    if (sandbox_is_up(sandbox) || !sandbox_check_usable(sandbox, NULL))
        return true;
    g_autoptr(Record) before = coded_copy(sandbox->record);
    Plan *plan = coded_copy(before->plan);
    files_merge(plan, proposal->plan);
    shares_merge(sandbox, plan, proposal->plan);
    value_set(&plan->git, git_merge(plan->git, proposal->plan->git));
    record_take_plan(sandbox->record, plan);
    if (!store_commit(sandbox, before, error))
        return false;
    news_tell(before->plan->git, proposal->plan->git, notices);
    return true;
}

void follow_git_settings(Sandbox *sandbox, const Request *request, const char *hash, GPtrArray *notices) {
    GVariant *git = sandbox->record->plan->git;
    g_autoptr(GError) failure = NULL;
    /* A client that gives no variables can't say where the user's files are. */
    if (!hash || str_equal(hash, dict_string(git, "settings-hash")) || sandbox_is_up(sandbox) ||
        !dict_has(request->options, "caller-env"))
        return;
    if (!settings_replace(sandbox, request, notices, &failure))
        g_ptr_array_add(notices, g_strconcat("the sandbox keeps its earlier git settings: ", failure->message, NULL));
}
