#include "common/trees/redaction.h"

#include "common/system/credentials.h"
#include "common/trees/folder.h"
#include "common/trees/git-config.h"
#include "common/trees/git-settings.h"

bool path_is_git_settings(const char *path) {
    return g_strv_contains(STRV("config", "config.worktree"), path_name(path));
}

/* Git's own can be parsed, which finds more. The path of a remote is a repository's name, whatever it looks like. */
static GString *text_redact(const GString *text, const char *path) {
    g_autoptr(GString) parsed = path_is_git_settings(path) ? settings_view(text, NULL) : NULL;
    GString *rest = text_remove_logins(parsed ? parsed : text, !parsed);
    if (rest || !parsed || g_string_equal(parsed, text))
        return rest;
    return g_steal_pointer(&parsed);
}

GString *settings_redact(int file, const char *path) {
    g_autoptr(GString) text = settings_read(file, path_is_git_settings(path) ? CONFIG_LIMIT : SEARCHED_LIMIT);
    return text ? text_redact(text, path) : g_string_new(NULL);
}

void node_redact(Node *node, const char *path) {
    size_t size = 0;
    const char *data = node->large ? "" : node_data(node, &size);
    g_autoptr(GString) text = g_string_new_len(data, (gssize)size);
    GString *redacted = node_size(node) > SEARCHED_LIMIT ? g_string_new(NULL) : text_redact(text, path);
    if (!redacted)
        return;
    mode_t mode = node->mode;
    node_clear(node);
    *node = (Node){.mode = mode, .data = g_string_free_to_bytes(redacted)};
}
