#include "service/ops/follow-git.h"

#include "common/base/path.h"
#include "common/protocol/layout.h"
#include "service/lifecycle/lifecycle.h"
#include "service/model/store.h"
#include "service/ops/replan.h"
#include "service/ops/shares.h"

/* The keys of a plan's "git" that come from the settings. Where the repository is stays as it was. */
#define SETTINGS_KEYS STRV("excludes", "hooks", "signer", "settings-hash", "notices")

static bool file_is_gits(GVariant *file) {
    const char *path = dict_string(file, "path");
    return g_str_has_prefix(path, "/etc/git") || path_within(path, GIT_SETTINGS_INSIDE);
}

static bool share_is_gits(GVariant *share) {
    return str_equal(dict_string(share, "origin"), ORIGIN_GIT_SETTINGS);
}

/* The list under key, with git's entries from fresh and the others from plan. */
static GPtrArray *entries_merge(GVariant *plan, GVariant *fresh, const char *key, bool (*is_gits)(GVariant *)) {
    GPtrArray *entries = dict_children(plan, key);
    g_autoptr(GPtrArray) added = dict_children(fresh, key);
    for (unsigned i = entries->len; i-- > 0;)
        if (is_gits(entries->pdata[i]))
            g_ptr_array_remove_index(entries, i);
    for (unsigned i = 0; i < added->len; i++)
        if (is_gits(added->pdata[i]))
            dicts_add(entries, added->pdata[i]);
    return entries;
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
    g_autoptr(GVariant) planned = replan_ask(sandbox, request, sandbox_workspace(sandbox), error);
    if (!planned)
        return false;
    g_autoptr(FiberLock) held = sandbox_claim(sandbox);
    if (sandbox_is_up(sandbox) || !sandbox_check_usable(sandbox, NULL))
        return true;
    g_autoptr(GVariant) before = g_variant_ref(sandbox->record);
    g_autoptr(GVariant) plan = dict_child(before, "plan");
    g_autoptr(GVariant) fresh = dict_child(planned, "plan");
    g_autoptr(GVariant) old_git = dict_child(plan, "git");
    g_autoptr(GVariant) new_git = dict_child(fresh, "git");
    g_autoptr(GPtrArray) files = entries_merge(plan, fresh, "files", file_is_gits);
    g_autoptr(GPtrArray) shares = entries_merge(plan, fresh, "shares", share_is_gits);
    for (unsigned i = shares->len; i-- > 0;) {
        const char *path = dict_string(shares->pdata[i], "path");
        if (share_is_gits(shares->pdata[i]) &&
            (share_find(shares, path) != (int)i || replan_is_withdrawn(sandbox, "share", path)))
            g_ptr_array_remove_index(shares, i);
    }
    sandbox_update(sandbox, "plan",
                   dict_with(plan, "files", dicts_pack(files), "shares", dicts_pack(shares), "git",
                             git_merge(old_git, new_git), NULL));
    if (!store_commit(sandbox, before, error))
        return false;
    news_tell(old_git, new_git, notices);
    return true;
}

void follow_git_settings(Sandbox *sandbox, const Request *request, const char *hash, GPtrArray *notices) {
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    g_autoptr(GVariant) git = dict_child(plan, "git");
    g_autoptr(GError) failure = NULL;
    /* A client that gives no variables can't say where the user's files are. */
    if (!hash || str_equal(hash, dict_string(git, "settings-hash")) || sandbox_is_up(sandbox) ||
        !dict_has(request->options, "caller-env"))
        return;
    if (!settings_replace(sandbox, request, notices, &failure))
        g_ptr_array_add(notices, g_strconcat("the sandbox keeps its earlier git settings: ", failure->message, NULL));
}
