#include "service/model/project.h"

#include "common/base/text.h"
#include "common/protocol/layout.h"

/* The number is the format's version: a copy of each file, named by the SHA-256 of its workspace's path. */
#define TRUST_FOLDER STATE_FOLDER "/trusted-1"

char *project_trusted_folder(uid_t uid) {
    return g_strdup_printf(TRUST_FOLDER "/%u", uid);
}

char *project_trusted_path(uid_t uid, const char *workspace) {
    g_autofree char *folder = project_trusted_folder(uid);
    g_autofree char *name = g_compute_checksum_for_string(G_CHECKSUM_SHA256, workspace, -1);
    return g_build_filename(folder, name, NULL);
}

bool project_trust_is_revoked(const Sandbox *sandbox) {
    g_autofree char *path = project_trusted_path(sandbox->owner, sandbox_workspace(sandbox));
    return dict_has(sandbox->record->project, "trusted-hash") && access(path, F_OK) < 0;
}

GVariant *folder_about(const Sandbox *sandbox, const char *folder) {
    return dict_new("workspace", value_bytes(folder), "home", value_bytes(sandbox_home(sandbox)), "agents",
                    value_bytes(sandbox->record->plan->agents), NULL);
}

GVariant *project_about(const Sandbox *sandbox) {
    const Plan *plan = sandbox->record->plan;
    g_autoptr(GVariant) about = g_variant_ref_sink(folder_about(sandbox, sandbox_workspace(sandbox)));
    return dict_with(about, "git", plan->git, "patterns", value_bytes_list(list_strv(plan->patterns)), NULL);
}

GVariant *user_identity(uid_t owner, guint32 gid, const Caller *caller) {
    gsize count = 1;
    const guint32 *groups = caller && caller->uid == owner && caller->groups && g_variant_n_children(caller->groups) > 0
                                ? g_variant_get_fixed_array(caller->groups, &count, sizeof gid)
                                : &gid;
    guint32 primary = groups[0];
    for (gsize i = 0; i < count; i++)
        primary = groups[i] == gid ? gid : primary;
    return dict_new("uid", value_number(owner), "gid", value_number(primary), "groups",
                    g_variant_new_fixed_array(G_VARIANT_TYPE_UINT32, groups, count, sizeof gid), NULL);
}

GVariant *owner_identity(const Sandbox *sandbox, const Caller *caller) {
    return user_identity(sandbox->owner, (guint32)sandbox->record->user->gid, caller);
}

char *logins_notice(const Sandbox *sandbox, GVariant *reply) {
    g_auto(GStrv) paths = dict_strings(reply, "redacted");
    for (char **path = paths; *path; path++) {
        /* git says so itself, when a remote wants one. */
        if (g_str_has_suffix(*path, "config.worktree") ||
            (g_str_has_suffix(*path, "config") && !strstr(*path, ".cargo/") && !strstr(*path, ".bundle/")))
            continue;
        g_autofree char *shown = text_quote(**path == '/' ? path_from_workspace(sandbox, *path) : *path);
        return g_strdup_printf(
            "%s is shown without its login. To lend that, store it with `sandboxctl secret set %s "
            "--host HOST`, and add --secret %s; to read or change all of the file, add --hide '!NAME'",
            shown, strstr(*path, "npmrc") ? "npm" : "NAME", strstr(*path, "npmrc") ? "npm" : "NAME");
    }
    return NULL;
}

GPtrArray *shares_in_force(const Sandbox *sandbox) {
    GPtrArray *shares = coded_list_copy(sandbox->record->plan->shares);
    for (unsigned i = shares->len; i-- > 0;) {
        const Share *share = shares->pdata[i];
        if (share->optional && str_equal(share->origin, ORIGIN_REPOSITORY))
            g_ptr_array_remove_index(shares, i);
    }
    return shares;
}

GVariant *sandboxes_writable_folders(uid_t owner) {
    g_autoptr(GPtrArray) sandboxes = sandboxes_of(owner);
    g_autoptr(GHashTable) folders = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < sandboxes->len; i++) {
        const Record *record = ((const Sandbox *)sandboxes->pdata[i])->record;
        for (unsigned j = 0; j < record->was_writable->len; j++)
            g_hash_table_add(folders, record->was_writable->pdata[j]);
        for (unsigned j = 0; j < record->plan->shares->len; j++) {
            const Share *share = record->plan->shares->pdata[j];
            if (share->writable)
                g_hash_table_add(folders, share->path);
        }
    }
    g_autofree const char **paths = (const char **)g_hash_table_get_keys_as_array(folders, NULL);
    return value_bytes_list(paths);
}
