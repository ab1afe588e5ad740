#include "cli/verbs/import.h"

#include "cli/import/formats.h"

static const Format *const formats[] = {&claude_format, &srt_format, &devcontainer_format};

static const char *format_mark(const Format *format, json_object *root) {
    for (const char *const *mark = format->marks; *mark; mark++)
        if (json_object_object_get(root, *mark))
            return *mark;
    return NULL;
}

/* By its contents, since people rename these files. */
static const Format *format_find(json_object *root, GError **error) {
    const Format *found = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        const char *mark = format_mark(formats[i], root);
        if (mark && found) {
            error_format(error, ERROR_INVALID, "\"%s\" is from %s and \"%s\" from %s: keep one of them at the top",
                         format_mark(found, root), found->name, mark, formats[i]->name);
            return NULL;
        }
        found = mark ? formats[i] : found;
    }
    if (!found)
        error_format(error, ERROR_INVALID,
                     "nothing to import: give Claude Code's settings.json with \"sandbox\" or \"permissions\", "
                     "sandbox-runtime's .srt-settings.json with \"network\" or \"filesystem\", or a "
                     "devcontainer.json with \"image\"");
    return found;
}

bool import_print(const char *path, GError **error) {
    g_autoptr(json_object) root = document_read(path, error);
    if (!root)
        return false;
    g_auto(Draft) draft = draft_new(path);
    const Format *format = format_find(root, error);
    if (!format || !format->read(&draft, root, error))
        return error_prefix(error, "%s: ", path);
    draft_settle_hosts(&draft);
    draft_settle_paths(&draft);
    if (!draft_print(&draft, format->name, error))
        return error_prefix(error, "%s: ", path);
    return true;
}
