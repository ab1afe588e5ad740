/* Claude Code's settings.json: its "sandbox" block, and the permission rules that its sandbox also obeys. */
#include "cli/import-formats.h"

#define INSIDE "every command runs inside the sandbox"

static const Field sandbox_fields[] = {
    {"enabled", INSIDE},
    {"failIfUnavailable", INSIDE},
    {"excludedCommands", INSIDE},
    {"allowUnsandboxedCommands", INSIDE},
    {"enabledPlatforms", INSIDE},
    {"autoAllowBashIfSandboxed", "it is about the agent's own prompts"},
    {0},
};

/* The X of "START X)"; NULL for another rule. */
static char *rule_argument(const char *rule, const char *start) {
    return g_str_has_prefix(rule, start) && g_str_has_suffix(rule, ")")
               ? g_strndup(rule + strlen(start), strlen(rule) - strlen(start) - 1)
               : NULL;
}

/* In these rules //x is absolute, /x starts where the block's relative paths do, and x in the project. */
static bool path_deny(Draft *draft, WishKind kind, const char *place, const char *path, GError **error) {
    bool anchored = path[0] == '/' && path[1] != '/';
    g_autofree char *text = g_strconcat(anchored ? "." : "", path, NULL);
    char *base = draft->base;
    draft->base = anchored ? base : NULL;
    bool added = draft_wish(draft, kind, place, text, error);
    draft->base = base;
    return added;
}

static bool denial_read(Draft *draft, const char *place, json_object *value, GError **error) {
    const char *rule = string_read(place, value, error);
    if (!rule)
        return false;
    g_autofree char *host = rule_argument(rule, "WebFetch(domain:");
    g_autofree char *read = rule_argument(rule, "Read(");
    g_autofree char *edit = rule_argument(rule, "Edit(");
    if (host)
        return draft_wish(draft, WISH_DENY_HOST, place, host, error);
    return (!read && !edit) ||
           path_deny(draft, read ? WISH_DENY_READ : WISH_DENY_WRITE, place, read ? read : edit, error);
}

static bool grant_read(Draft *draft, const char *place, json_object *value, GError **error) {
    const char *rule = string_read(place, value, error);
    if (rule && (g_str_has_prefix(rule, "WebFetch(domain:") || g_str_has_prefix(rule, "Edit(")))
        draft_note(draft, NOTE_OMITTED, place, "only the sandbox block grants hosts and paths");
    return rule != NULL;
}

/* Relative paths start at the project for PROJECT/.claude/settings.json, but at ~/.claude for the file there. */
static void folders_locate(Draft *draft) {
    g_autofree char *path = g_canonicalize_filename(draft->path, NULL);
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *personal = g_build_filename(g_get_home_dir(), ".claude", NULL);
    g_autofree char *real = realpath(folder, NULL);
    g_autofree char *real_personal = realpath(personal, NULL);
    if (real && str_equal(real, real_personal)) {
        draft->base = g_steal_pointer(&personal);
    } else if (g_str_has_suffix(folder, "/.claude")) {
        g_free(draft->project);
        draft->project = g_path_get_dirname(folder);
    }
}

static bool claude_read(Draft *draft, json_object *root, GError **error) {
    json_object *permissions = json_object_object_get(root, "permissions");
    folders_locate(draft);
    if (json_object_object_get(permissions, "additionalDirectories"))
        draft_note(draft, NOTE_OMITTED, "permissions.additionalDirectories", "list them in ReadWritePaths=");
    /* The short form has the lists directly in the block. */
    return fields_read(draft, "sandbox", json_object_object_get(root, "sandbox"),
                       TABLES(sandbox_fields, srt_fields, srt_network_fields, srt_filesystem_fields), error) &&
           items_read(draft, "permissions.deny", json_object_object_get(permissions, "deny"), denial_read, error) &&
           items_read(draft, "permissions.allow", json_object_object_get(permissions, "allow"), grant_read, error);
}

const Format claude_format = {"Claude Code", STRV("sandbox"), claude_read};
