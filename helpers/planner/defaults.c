/* The user's defaults.conf: a template that applies to each of their sandboxes, before the one that was chosen. */
#include "common/protocol/layout.h"
#include "helpers/planner/template.h"

/* What the user could bring in by hand, whichever templates the administrator permits. */
#define PERSONAL STRV("Copy", "Environment", "PassEnvironment", "Description")
#define RESTRICTING STRV("Deny", "Hide")

/* NULL if the user has none. */
static char *defaults_find(const Planner *planner) {
    g_autofree char *path = planner_user_path(planner, "XDG_CONFIG_HOME", ".config", DEFAULTS_FILE);
    return faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ? g_steal_pointer(&path) : NULL;
}

bool defaults_exist(const Planner *planner) {
    g_autofree char *path = defaults_find(planner);
    return path != NULL;
}

static bool key_is_among(const IniEntry *entry, const char *const *keys) {
    return entry->key && g_strv_contains(keys, entry->key);
}

static bool entry_is_left_out(const Template *template, const IniEntry *entry, const char *path, bool bare) {
    if (!entry->key || key_is_among(entry, RESTRICTING))
        return false;
    if (bare || key_is_among(entry, PERSONAL) || !dict_has(template->planner->policy, "templates"))
        return bare;
    planner_notice(template->planner,
                   "%s: %s= is ignored, since the administrator's policy permits only some templates", path,
                   entry->key);
    return true;
}

static bool defaults_read(Template *template, bool bare, GError **error) {
    g_autofree char *path = defaults_find(template->planner);
    if (!path)
        return true;
    g_autoptr(GPtrArray) entries = template_read(template, path, error);
    if (!entries)
        return false;
    for (unsigned i = entries->len; i-- > 0;) {
        const IniEntry *entry = entries->pdata[i];
        if (!template_check(entry, error))
            return ini_blame(error, path, entry->line);
        if (entry_is_left_out(template, entry, path, bare))
            g_ptr_array_remove_index(entries, i);
    }
    return template_apply(template, path, entries, error);
}

/* Each start reads the copies anew, so a plan doesn't keep them. */
bool defaults_apply(Template *template, bool bare, GError **error) {
    if (!defaults_read(template, bare, error))
        return false;
    g_ptr_array_set_size(template->lists[KEY_COPY], 0);
    return true;
}

GPtrArray *defaults_list_copies(Planner *planner, GError **error) {
    g_auto(Template) template = template_new(planner);
    if (!defaults_read(&template, false, error))
        return NULL;
    GPtrArray *paths = list_new();
    for (unsigned i = 0; i < template.lists[KEY_COPY]->len; i++)
        list_add(paths, dict_string(template.lists[KEY_COPY]->pdata[i], "word"));
    return paths;
}
