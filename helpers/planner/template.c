/* Finds templates, and reads them with their parents. docs/templates.md describes the format. */
#include "helpers/planner/template.h"

#include "common/base/text.h"

#define FOLDERS 3
#define TEMPLATES_LIMIT 32
#define NAMES_LIMIT 4096

/* With a list of permitted names, a user's own file of such a name would get round it. */
static int folder_first(const Planner *planner) {
    return dict_has(planner->policy, "templates") ? 1 : 0;
}

static bool name_is_permitted(const Planner *planner, const char *name) {
    g_auto(GStrv) permitted = dict_strings(planner->policy, "templates");
    return !dict_has(planner->policy, "templates") || g_strv_contains((const char *const *)permitted, name);
}

/* Earlier folders win. */
static char *folder_get(const Planner *planner, int index) {
    if (index == 0)
        return planner_user_path(planner, "XDG_CONFIG_HOME", ".config", "sandboxd/templates");
    return g_strdup(index == 1 ? CONFIG_FOLDER "/templates" : DATA_FOLDER "/templates");
}

static GPtrArray *names_list(const Planner *planner) {
    GPtrArray *names = list_new();
    for (int index = folder_first(planner); index < FOLDERS; index++) {
        g_autofree char *path = folder_get(planner, index);
        g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
        for (const char *file; folder && names->len < NAMES_LIMIT && (file = g_dir_read_name(folder));) {
            g_autofree char *name =
                g_str_has_suffix(file, ".conf") ? g_strndup(file, strlen(file) - strlen(".conf")) : NULL;
            if (name && text_is_name(name) && name_is_permitted(planner, name))
                list_add_unique(names, name);
        }
    }
    list_sort(names);
    return names;
}

/* Passes over files that are being read, so that a user's python.conf can extend the packaged one. */
static char *template_find(const Template *template, const char *name, GError **error) {
    bool circular = false;
    if (!name_check("template", name, error))
        return NULL;
    for (int index = folder_first(template->planner); index < FOLDERS; index++) {
        g_autofree char *folder = folder_get(template->planner, index);
        g_autofree char *path = g_strdup_printf("%s/%s.conf", folder, name);
        if (list_has(template->open, path))
            circular = true;
        else if (faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            return g_steal_pointer(&path);
    }
    g_autoptr(GPtrArray) names = names_list(template->planner);
    const char *nearest = text_nearest(name, list_strv(names));
    if (circular)
        error_format(error, ERROR_INVALID, "the template '%s' extends itself", name);
    else
        error_format(error, ERROR_NOT_FOUND,
                     "there is no template '%s'; the nearest is '%s', and `sandboxctl templates` "
                     "lists them all",
                     name, nearest ? nearest : "");
    return NULL;
}

static bool template_load(Template *template, const char *name, GError **error);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by TEMPLATES_LIMIT */
static bool parents_load(Template *template, const IniEntry *entry, GError **error) {
    g_autoptr(GPtrArray) names = ini_words(entry->value, error);
    for (unsigned i = 0; names && i < names->len; i++)
        if (!template_load(template, names->pdata[i], error))
            return false;
    return names != NULL;
}

GPtrArray *template_read(const Template *template, const char *path, GError **error) {
    g_autoptr(GPtrArray) entries = ini_read(path, error);
    g_autofree char *trusted = planner_resolve(template->planner, path, NULL);
    if (!entries || trusted || g_str_has_prefix(path, DATA_FOLDER "/"))
        return g_steal_pointer(&entries);
    error_format(error, ERROR_DENIED,
                 "this template lies in a folder that one of your sandboxes can write to: move it out, or remove "
                 "that sandbox");
    ini_blame(error, path, 1);
    return NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by TEMPLATES_LIMIT */
bool template_apply(Template *template, const char *path, GPtrArray *entries, GError **error) {
    list_add(template->loaded, path);
    list_add(template->open, path);
    /* Parents go first wherever Extends= stands, so that a template always has the last word. */
    for (unsigned i = 0; i < entries->len; i++) {
        const IniEntry *entry = entries->pdata[i];
        if (str_equal(entry->key, "Extends") && !parents_load(template, entry, error))
            return ini_blame(error, path, entry->line);
    }
    for (unsigned i = 0; i < entries->len; i++) {
        const IniEntry *entry = entries->pdata[i];
        if (!template_assign(template, entry, path, error))
            return ini_blame(error, path, entry->line);
    }
    g_ptr_array_remove_index(template->open, template->open->len - 1);
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by TEMPLATES_LIMIT */
static bool template_load(Template *template, const char *name, GError **error) {
    g_autofree char *path = template_find(template, name, error);
    if (!path || list_has(template->loaded, path))
        return path != NULL;
    if (template->loaded->len >= TEMPLATES_LIMIT)
        return error_set(error, ERROR_LIMIT, "more than %d templates extend each other", TEMPLATES_LIMIT);
    g_autoptr(GPtrArray) entries = template_read(template, path, error);
    return entries && template_apply(template, path, entries, error);
}

bool template_choose(Template *template, const char *name, GError **error) {
    g_auto(GStrv) permitted = dict_strings(template->planner->policy, "templates");
    g_autofree char *joined = g_strjoinv(", ", permitted);
    g_autofree char *shown = text_quote(name);
    if (!name_is_permitted(template->planner, name))
        return error_set(error, ERROR_DENIED,
                         "the administrator's policy does not permit the template %s: choose one of %s with --template",
                         shown, joined);
    if (!template->planner->template)
        template->planner->template = g_strdup(name);
    return template_load(template, name, error);
}

bool template_take_network(Template *template, const char *name, bool bare, GError **error) {
    g_auto(Template) other = template_new(template->planner);
    if (!defaults_apply(&other, bare, error) || !template_choose(&other, name, error))
        return false;
    for (int key = 0; key <= KEY_SSH_KEY; key++) {
        if (key != KEY_DENY)
            g_ptr_array_set_size(template->lists[key], 0);
        g_ptr_array_extend_and_steal(template->lists[key], dicts_copy(other.lists[key]));
    }
    if (template->mode == MODE_NONE)
        return true;
    template->mode = other.mode;
    g_autoptr(GVariant) origin = g_variant_dict_lookup_value(other.origins, "network", NULL);
    g_variant_dict_remove(template->origins, "network");
    if (origin)
        g_variant_dict_insert_value(template->origins, "network", origin);
    return true;
}

GVariant *templates_list(Planner *planner) {
    g_autoptr(GPtrArray) names = names_list(planner);
    g_autoptr(GPtrArray) templates = dicts_new();
    for (const char *const *name = list_strv(names); *name; name++) {
        g_auto(Template) template = template_new(planner);
        g_autoptr(GError) error = NULL;
        g_autofree char *path = template_find(&template, *name, NULL);
        template_load(&template, *name, &error);
        dicts_add(templates, dict_new("name", value_text(*name), "description",
                                      value_text(template.description ? template.description : ""), "path",
                                      value_bytes(path), "allow", template_words(&template, KEY_ALLOW), "error",
                                      value_text(error ? error->message : NULL), NULL));
    }
    return dicts_pack(templates);
}
