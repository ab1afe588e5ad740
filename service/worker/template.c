/* Templates: finding them, and reading their keys. docs/templates.md describes the format. */
#include "common/ini.h"
#include "common/rule.h"
#include "common/settings.h"
#include "common/text.h"
#include "service/worker/plan.h"

#define FOLDERS 3
#define TEMPLATES_LIMIT 32
#define WORDS_LIMIT 4096

typedef enum {
    KEY_ALLOW,
    KEY_READ_ONLY,
    KEY_READ_WRITE,
    KEY_ENVIRONMENT,
    KEY_PASS,
    KEY_SEARCH_PATH,
    KEY_VOLUME,
    LIST_KEYS
} ListKey;

/* The list keys come first, in the order above, and then the settings, in theirs. */
#define KEYS                                                                                                           \
    STRV("Allow", "ReadOnlyPaths", "ReadWritePaths", "Environment", "PassEnvironment", "ExecSearchPath", "Volume",     \
         "AutoStop", "AutoArchive", "AutoDelete", "MaxLifetime", "MemoryMax", "CPUQuota", "TasksMax", "DiskMax",       \
         "Extends", "Description")
/* The limits also go by their options' names. */
#define LIMIT_KEYS STRV("Memory", "CPUs", "Tasks", "Disk")

typedef struct {
    Plan *plan;
    GPtrArray *lists[LIST_KEYS];
    GPtrArray *open;   /* files being read, outermost first */
    GPtrArray *loaded; /* files read so far */
    char *description;
    guint64 settings[SETTINGS]; /* 0 where unset */
} Template;

static Template template_new(Plan *plan) {
    Template template = {.plan = plan, .open = list_new(), .loaded = list_new()};
    for (int key = 0; key < LIST_KEYS; key++)
        template.lists[key] = list_new();
    return template;
}

static void template_clear(Template *template) {
    for (int key = 0; key < LIST_KEYS; key++)
        g_ptr_array_unref(template->lists[key]);
    g_ptr_array_unref(template->open);
    g_ptr_array_unref(template->loaded);
    g_free(template->description);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Template, template_clear)

/* Earlier folders win. */
static char *folder_get(const Plan *plan, int index) {
    if (index == 0)
        return plan_user_path(plan, "XDG_CONFIG_HOME", ".config", "sandboxd/templates");
    return g_strdup(index == 1 ? CONFIG_FOLDER "/templates" : DATA_FOLDER "/templates");
}

static GPtrArray *names_list(const Plan *plan) {
    GPtrArray *names = list_new();
    for (int index = 0; index < FOLDERS; index++) {
        g_autofree char *path = folder_get(plan, index);
        g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
        for (const char *file; folder && names->len < WORDS_LIMIT && (file = g_dir_read_name(folder));) {
            g_autofree char *name =
                g_str_has_suffix(file, ".conf") ? g_strndup(file, strlen(file) - strlen(".conf")) : NULL;
            if (name && text_is_name(name))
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
    for (int index = 0; index < FOLDERS; index++) {
        g_autofree char *folder = folder_get(template->plan, index);
        g_autofree char *path = g_strdup_printf("%s/%s.conf", folder, name);
        if (list_has(template->open, path))
            circular = true;
        else if (faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            return g_steal_pointer(&path);
    }
    g_autoptr(GPtrArray) names = names_list(template->plan);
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

/* Any other % stays as it is, because values are full of them: URLs, prompts, formats. */
static char *specifiers_expand(const Plan *plan, const char *word) {
    GString *text = g_string_new(NULL);
    for (; *word; word++) {
        const char *value = word[0] != '%'   ? NULL
                            : word[1] == 'h' ? plan->home
                            : word[1] == 'u' ? dict_string(plan->user, "name")
                            : word[1] == '%' ? "%"
                                             : NULL;
        g_string_append_len(text, value ? value : word, value ? -1 : 1);
        word += value != NULL;
    }
    return g_string_free(text, false);
}

/* Returns the word as it goes into the plan. A missing optional path gives an empty one. */
static char *word_check(const Template *template, ListKey key, const char *word, GError **error) {
    const Plan *plan = template->plan;
    g_autofree char *expanded = specifiers_expand(plan, word);
    g_autofree char *shown = text_quote(word);
    Rule rule;
    VolumeUse use;
    if (key == KEY_VOLUME)
        return volume_use_parse(expanded, plan->home, &use, error) ? volume_use_format(&use) : NULL;
    if (key == KEY_ALLOW && word[0] == '@')
        return registry_check(word, error) ? g_strdup(word) : NULL;
    if (key == KEY_ALLOW)
        return rule_parse(word, &rule, error) ? rule_format(&rule) : NULL;
    if (key == KEY_ENVIRONMENT && !assignment_check(expanded, error)) {
        g_prefix_error(error, "a value with spaces needs quotes; ");
        return NULL;
    }
    if (key == KEY_PASS) {
        g_autofree char *assignment = g_strconcat(word, "=", plan_getenv(plan, word), NULL);
        return assignment_check(assignment, error) ? g_strdup(plan_getenv(plan, word) ? assignment : "") : NULL;
    }
    if (key == KEY_SEARCH_PATH && expanded[0] != '/' && !g_str_has_prefix(expanded, "~/")) {
        error_format(error, ERROR_INVALID, "%s is not an absolute path", shown);
        return NULL;
    }
    if (key == KEY_SEARCH_PATH && expanded[0] == '~')
        return g_strconcat(plan->home, expanded + 1, NULL);
    if (key != KEY_READ_ONLY && key != KEY_READ_WRITE)
        return g_steal_pointer(&expanded);

    /* The mark for "optional" stays in front of the real path. */
    bool optional = expanded[0] == '-';
    g_autoptr(GError) failure = NULL;
    g_autofree char *real = plan_resolve_chosen(plan, expanded + optional, NULL, &failure);
    if (real || (optional && error_is(failure, ERROR_NOT_FOUND)))
        return real ? g_strconcat(optional ? "-" : "", real, NULL) : g_strdup("");
    g_propagate_error(error, g_steal_pointer(&failure));
    return NULL;
}

static bool list_assign(Template *template, ListKey key, const char *value, GError **error) {
    /* systemd separates this one key's folders with colons. */
    g_autofree char *spaced = g_strdelimit(g_strdup(value), key == KEY_SEARCH_PATH ? ":" : "", ' ');
    g_autoptr(GPtrArray) words = ini_words(spaced, error);
    GPtrArray *list = template->lists[key];
    if (!words)
        return false;
    if (words->len == 0)
        g_ptr_array_set_size(list, 0);
    if (list->len + words->len > WORDS_LIMIT)
        return error_set(error, ERROR_LIMIT, "%s= has more than %d values", KEYS[key], WORDS_LIMIT);
    for (unsigned i = 0; i < words->len; i++) {
        g_autofree char *word = word_check(template, key, words->pdata[i], error);
        if (!word)
            return false;
        if (*word)
            list_add(list, word);
    }
    return true;
}

static bool entry_apply(Template *template, const IniEntry *entry, GError **error) {
    if (!entry->section || g_ascii_strcasecmp(entry->section, "Sandbox") != 0)
        return error_set(error, ERROR_INVALID, "a template has one section, and it starts with the line [Sandbox]");
    if (!entry->key || str_equal(entry->key, "Extends"))
        return true;
    if (str_equal(entry->key, "Description")) {
        if (template->open->len == 1) {
            g_free(template->description);
            template->description = g_strdup(entry->value);
        }
        return true;
    }
    for (int key = 0; key < LIST_KEYS; key++)
        if (str_equal(entry->key, KEYS[key]))
            return list_assign(template, (ListKey)key, entry->value, error);
    for (Setting setting = 0; setting < SETTINGS; setting++) {
        if (!str_equal(entry->key, KEYS[LIST_KEYS + setting]) &&
            (setting < SETTING_MEMORY || !str_equal(entry->key, LIMIT_KEYS[setting - SETTING_MEMORY])))
            continue;
        g_autoptr(GPtrArray) words = ini_words(entry->value, error);
        g_autofree char *text = words ? g_strjoinv(" ", (char **)list_strv(words)) : NULL;
        template->settings[setting] = 0;
        return text && (!*text || setting_parse(setting, text, &template->settings[setting], error));
    }
    g_autofree char *shown = text_quote(entry->key);
    return error_set(error, ERROR_INVALID, "unknown key %s; the nearest valid key is %s=", shown,
                     text_nearest(entry->key, KEYS));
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

/* NOLINTNEXTLINE(misc-no-recursion): bounded by TEMPLATES_LIMIT */
static bool template_load(Template *template, const char *name, GError **error) {
    g_autofree char *path = template_find(template, name, error);
    if (!path || list_has(template->loaded, path))
        return path != NULL;
    if (template->loaded->len >= TEMPLATES_LIMIT)
        return error_set(error, ERROR_LIMIT, "more than %d templates extend each other", TEMPLATES_LIMIT);
    g_autoptr(GPtrArray) entries = ini_read(path, error);
    g_autofree char *trusted = plan_resolve(template->plan, path, NULL);
    if (!entries)
        return false;
    if (!trusted && !g_str_has_prefix(path, DATA_FOLDER "/")) {
        error_format(error, ERROR_DENIED,
                     "this template lies in a folder that one of your sandboxes can write to: move it out, or remove "
                     "that sandbox");
        return ini_blame(error, path, 1);
    }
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
        if (!entry_apply(template, entry, error))
            return ini_blame(error, path, entry->line);
    }
    g_ptr_array_remove_index(template->open, template->open->len - 1);
    return true;
}

static void word_apply(Plan *plan, ListKey key, const char *word) {
    bool optional = word[0] == '-';
    if (key == KEY_ALLOW)
        list_add_unique(plan->allow, word);
    else if (key == KEY_VOLUME)
        list_add_unique(plan->volumes, word);
    else if (key == KEY_SEARCH_PATH)
        list_add_unique(plan->search_path, word);
    else if (key == KEY_ENVIRONMENT || key == KEY_PASS)
        assignments_set(plan->env, word);
    else
        plan_share(plan, word + optional,
                   (key == KEY_READ_WRITE ? SHARE_WRITABLE : 0) | (optional ? SHARE_OPTIONAL : 0));
}

bool template_apply(Plan *plan, const char *name, GError **error) {
    g_auto(Template) template = template_new(plan);
    if (!template_load(&template, name, error))
        return false;
    /* A path on both lists ends up read-only, since the first share of a path counts. */
    for (int key = 0; key < LIST_KEYS; key++)
        for (const char *const *word = list_strv(template.lists[key]); *word; word++)
            word_apply(plan, (ListKey)key, *word);
    g_auto(GVariantDict) settings = G_VARIANT_DICT_INIT(NULL);
    for (Setting setting = 0; setting < SETTINGS; setting++)
        if (template.settings[setting] != 0)
            g_variant_dict_insert_value(&settings, SETTING_NAMES[setting], value_number(template.settings[setting]));
    plan->settings = g_variant_ref_sink(g_variant_dict_end(&settings));
    return true;
}

GVariant *templates_list(Plan *plan) {
    g_autoptr(GPtrArray) names = names_list(plan);
    g_autoptr(GPtrArray) templates = dicts_new();
    for (const char *const *name = list_strv(names); *name; name++) {
        g_auto(Template) template = template_new(plan);
        g_autoptr(GError) error = NULL;
        g_autofree char *path = template_find(&template, *name, NULL);
        template_load(&template, *name, &error);
        dicts_add(templates, dict_new("name", value_text(*name), "description",
                                      value_text(template.description ? template.description : ""), "path",
                                      value_bytes(path), "allow", value_texts(list_strv(template.lists[KEY_ALLOW])),
                                      "error", value_text(error ? error->message : NULL), NULL));
    }
    return dicts_pack(templates);
}
