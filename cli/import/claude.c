/* Claude Code's settings.json: its "sandbox" block, and the permission rules and variables beside it. */
#include "cli/import/formats.h"
#include "common/base/text.h"
#include "common/rules/rule.h"
#include "common/system/credentials.h"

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

/* A rule may quote a command with a key in it. */
static void rule_note(Draft *draft, const char *kind, const char *place, const char *rule, const char *reason) {
    g_autofree char *tool = g_strndup(rule, strcspn(rule, "("));
    g_autofree char *shown = text_quote(text_has_credential(rule) ? tool : rule);
    g_autofree char *label = g_strdup_printf("%s %s", place, shown);
    draft_note(draft, kind, label, "%s", reason);
}

static char *written_path(const char *rule) {
    char *path = NULL;
    for (const char *const *tool = STRV("Edit(", "Write(", "MultiEdit(", "NotebookEdit("); !path && *tool; tool++)
        path = rule_argument(rule, *tool);
    return path;
}

static bool denial_read(Draft *draft, const char *place, json_object *value, GError **error) {
    const char *rule = string_read(place, value, error);
    if (!rule)
        return false;
    g_autofree char *host = rule_argument(rule, "WebFetch(domain:");
    g_autofree char *read = rule_argument(rule, "Read(");
    g_autofree char *written = written_path(rule);
    if (host && *host)
        return draft_wish(draft, WISH_DENY_HOST, place, host, error);
    if ((read && *read) || (written && *written))
        return path_deny(draft, read ? WISH_DENY_READ : WISH_DENY_WRITE, place, read ? read : written, error);
    rule_note(draft, NOTE_WIDER, place, rule,
              "a sandbox limits what can be reached, and not which commands or tools run");
    return true;
}

static bool question_read(Draft *draft, const char *place, json_object *value, GError **error) {
    const char *rule = string_read(place, value, error);
    g_autofree char *host = rule ? rule_argument(rule, "WebFetch(domain:") : NULL;
    g_autofree char *question = host ? rule_settle("ask", host, NULL) : NULL;
    if (question)
        draft_set(draft, "Ask", question);
    else if (rule)
        rule_note(draft, NOTE_WIDER, place, rule, "a sandbox asks only about requests to hosts");
    return rule != NULL;
}

/* Commands and tools need no permission inside. */
static bool grant_read(Draft *draft, const char *place, json_object *value, GError **error) {
    const char *rule = string_read(place, value, error);
    if (!rule)
        return false;
    g_autofree char *host = rule_argument(rule, "WebFetch(domain:");
    g_autofree char *written = written_path(rule);
    if (host && *host && !str_equal(host, "*"))
        return draft_wish(draft, WISH_ALLOW_HOST, place, host, error);
    if (host || str_equal(rule, "WebFetch"))
        rule_note(draft, NOTE_OMITTED, place, rule, "Network=open would open every host to every program");
    else if (written)
        rule_note(draft, NOTE_OMITTED, place, rule, "the workspace is writable, and ReadWritePaths= adds other paths");
    return true;
}

/* Such as that of MAX_TOKENS. */
static bool value_is_count(const char *text) {
    return text_to_number(text, 1000000, &(guint64){0});
}

/* Why a variable stays out of the template; NULL if it doesn't. */
static const char *variable_obstacle(const char *name, const char *text, const char *assignment) {
    g_autofree char *shown = text_escape(text);
    if (strchr(name, '=') || !assignment_check(assignment, NULL) || !str_equal(shown, text))
        return "a template can't spell it";
    if (!value_is_count(text) && (text_has_credential(assignment) || name_suggests_credential(name)))
        return "it may hold a credential: lend that with `sandboxctl secret set`";
    if (strcasestr(name, "_proxy"))
        return "the gateway takes a proxy from your https_proxy, and none is needed inside";
    return g_strv_contains(STRV("PATH", "HOME"), name) ? "the sandbox has its own" : NULL;
}

static bool variables_read(Draft *draft, json_object *variables, GError **error) {
    if (!variables)
        return true;
    if (!json_object_is_type(variables, json_type_object))
        return error_set(error, ERROR_INVALID, "env must be an object: put its variables between { and }");
    json_object_object_foreach(variables, name, value) {
        const char *text = value ? json_object_get_string(value) : "";
        g_autofree char *place = g_strconcat("env.", name, NULL);
        g_autofree char *assignment = g_strconcat(name, "=", text, NULL);
        const char *obstacle = variable_obstacle(name, text, assignment);
        if (obstacle)
            draft_note(draft, NOTE_OMITTED, place, "%s", obstacle);
        else
            draft_set(draft, "Environment", assignment);
    }
    return true;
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
    if (!fields_read(draft, "sandbox", json_object_object_get(root, "sandbox"),
                     TABLES(sandbox_fields, srt_fields, srt_network_fields, srt_filesystem_fields), error))
        return false;
    if (!items_read(draft, "permissions.deny", json_object_object_get(permissions, "deny"), denial_read, error))
        return false;
    if (!items_read(draft, "permissions.ask", json_object_object_get(permissions, "ask"), question_read, error))
        return false;
    if (!items_read(draft, "permissions.allow", json_object_object_get(permissions, "allow"), grant_read, error))
        return false;
    return variables_read(draft, json_object_object_get(root, "env"), error);
}

const Format claude_format = {"Claude Code", STRV("sandbox", "permissions"), claude_read};
