/* What each key of a template means. */
#include "helpers/planner/template.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"

#define WORDS_LIMIT 4096

/* The list keys come first, in their order. */
#define KEYS                                                                                                           \
    STRV(RULE_KEYS, "ReadOnlyPaths", "ReadWritePaths", "Environment", "PassEnvironment", "ExecSearchPath", "Volume",   \
         "Hide", "Cache", "Copy", "Setup", "OnCreate", "OnStart", "Service", SETTING_FILE_KEYS, "Home", "Image",       \
         "Isolation", "Containers", "Network", "Extends", "Description")

Template template_new(Planner *planner) {
    Template template = {.planner = planner,
                         .folder = planner->workspace,
                         .open = list_new(),
                         .loaded = list_new(),
                         .mode = MODE_ALLOWLIST,
                         .origins = g_variant_dict_new(NULL)};
    for (int key = 0; key < LIST_KEYS; key++)
        template.lists[key] = dicts_new();
    return template;
}

void template_clear(Template *template) {
    for (int key = 0; key < LIST_KEYS; key++)
        g_ptr_array_unref(template->lists[key]);
    g_ptr_array_unref(template->open);
    g_ptr_array_unref(template->loaded);
    g_variant_dict_unref(template->origins);
    g_free(template->description);
    g_free(template->home);
    g_free(template->image);
    g_free(template->isolation_origin);
    g_free(template->overruled);
    g_free(template->containers_origin);
}

/* Any other % stays as it is, because values are full of them: URLs, prompts, formats. */
static char *specifiers_expand(const Planner *planner, const char *word) {
    GString *text = g_string_new(NULL);
    for (; *word; word++) {
        const char *value = word[0] != '%'   ? NULL
                            : word[1] == 'h' ? planner->home
                            : word[1] == 'u' ? dict_string(planner->user, "name")
                            : word[1] == '%' ? "%"
                                             : NULL;
        g_string_append_len(text, value ? value : word, value ? -1 : 1);
        word += value != NULL;
    }
    return g_string_free(text, false);
}

static char *search_path_check(const Template *template, const char *word, GError **error) {
    g_autofree char *shown = text_quote(word);
    if (g_str_has_prefix(word, "~/"))
        return g_strconcat(template->planner->home, word + 1, NULL);
    if (word[0] == '/' || template->base)
        return word[0] == '/' ? g_strdup(word) : g_canonicalize_filename(word, template->base);
    error_format(error, ERROR_INVALID, "%s is not an absolute path", shown);
    return NULL;
}

static char *home_path_check(const Planner *planner, const char *word, const char *example, GError **error) {
    g_autofree char *shown = text_quote(word);
    g_autofree char *path = g_str_has_prefix(word, "~/") ? g_strconcat(planner->home, word + 1, NULL) : g_strdup(word);
    if (g_str_has_suffix(path, "/"))
        path[strlen(path) - 1] = '\0';
    if (path_is_clean(path) && path_within(path, planner->home) && !str_equal(path, planner->home))
        return g_steal_pointer(&path);
    error_format(error, ERROR_INVALID, "%s is not %s", shown, example);
    return NULL;
}

/* The mark for "optional" stays in front of the real path. A missing optional path gives an empty word. */
static char *shared_path_check(const Template *template, const char *word, GError **error) {
    bool optional = word[0] == '-';
    g_autoptr(GError) failure = NULL;
    g_autofree char *real = planner_resolve_chosen(template->planner, word + optional, template->base, &failure);
    if (real || (optional && error_is(failure, ERROR_NOT_FOUND)))
        return real ? g_strconcat(optional ? "-" : "", real, NULL) : g_strdup("");
    g_propagate_error(error, g_steal_pointer(&failure));
    return NULL;
}

/* Returns the word as it goes into the plan, or an empty one if nothing does. */
static char *word_check(const Template *template, ListKey key, const char *word, GError **error) {
    const Planner *planner = template->planner;
    g_autofree char *expanded = specifiers_expand(planner, word);
    g_autofree char *passed = key == KEY_PASS ? g_strconcat(word, "=", planner_getenv(planner, word), NULL) : NULL;
    VolumeUse use;
    switch (key) {
    case KEY_VOLUME:
        return volume_use_parse(expanded, planner->home, &use, error) ? volume_use_format(&use) : NULL;
    case KEY_ENVIRONMENT:
        return assignment_check(expanded, error) || error_prefix(error, "a value with spaces needs quotes; ")
                   ? g_steal_pointer(&expanded)
                   : NULL;
    case KEY_PASS:
        return assignment_check(passed, error) ? g_strdup(planner_getenv(planner, word) ? passed : "") : NULL;
    case KEY_SEARCH_PATH:
        return search_path_check(template, expanded, error);
    case KEY_HIDE:
        return g_strdup(word);
    case KEY_CACHE:
        return home_path_check(planner, expanded, "a folder in your home, such as ~/.cache/pip", error);
    case KEY_COPY:
        return home_path_check(planner, expanded, "a path in your home, such as ~/.bashrc", error);
    case KEY_READ_ONLY:
    case KEY_READ_WRITE:
        return shared_path_check(template, expanded, error);
    default:
        return rule_settle(RULE_KINDS[key], word, error);
    }
}

void template_add_word(Template *template, ListKey key, const char *word, const char *origin) {
    dicts_add(template->lists[key], dict_new("word", value_bytes(word), "origin", value_text(origin), NULL));
}

static bool list_assign(Template *template, ListKey key, const char *value, const char *origin, GError **error) {
    /* systemd separates this one key's folders with colons. */
    g_autofree char *spaced = g_strdelimit(g_strdup(value), key == KEY_SEARCH_PATH ? ":" : "", ' ');
    g_autoptr(GPtrArray) words = ini_words(spaced, error);
    GPtrArray *list = template->lists[key];
    if (!words)
        return false;
    if (key == KEY_ALLOW || key == KEY_DENY || key == KEY_ASK)
        web_rules_join(words);
    if (words->len == 0)
        g_ptr_array_set_size(list, 0);
    if (list->len + words->len > WORDS_LIMIT)
        return error_set(error, ERROR_LIMIT, "%s= has more than %d values", KEYS[key], WORDS_LIMIT);
    for (unsigned i = 0; i < words->len; i++) {
        g_autofree char *word = word_check(template, key, words->pdata[i], error);
        if (!word)
            return false;
        if (*word)
            template_add_word(template, key, word, origin);
    }
    return true;
}

/* Splits NAME COMMAND. The command may be empty. */
static const char *service_split(const char *value, char **name) {
    *name = g_strndup(value, strcspn(value, " \t"));
    return value + strlen(*name) + strspn(value + strlen(*name), " \t");
}

/* The whole line is the shell's, quotes and all. */
static bool line_assign(Template *template, ListKey key, const char *value, const char *origin, GError **error) {
    g_autofree char *line = key >= KEY_ON_START ? specifiers_expand(template->planner, value) : g_strdup(value);
    g_autofree char *name = NULL;
    const char *command = service_split(line, &name);
    if (key == KEY_SERVICE && !service_check(name, command, error))
        return error_prefix(error, "write Service=NAME COMMAND: ");
    template_add_word(template, key, line, origin);
    return true;
}

ListKey template_list_key(const char *key) {
    ListKey found = 0;
    while (found < LIST_KEYS && !str_equal(key, KEYS[found]))
        found++;
    return found;
}

bool template_check(const IniEntry *entry, GError **error) {
    if (!entry->section || g_ascii_strcasecmp(entry->section, "Sandbox") != 0)
        return error_set(error, ERROR_INVALID, "a template has one section, and it starts with the line [Sandbox]");
    if (!entry->key || g_strv_contains(KEYS, entry->key) || setting_for_key(entry->key) < SETTINGS)
        return true;
    g_autofree char *shown = text_quote(entry->key);
    return error_set(error, ERROR_INVALID, "unknown key %s; the nearest valid key is %s=", shown,
                     text_nearest(entry->key, KEYS));
}

bool template_assign(Template *template, const IniEntry *entry, const char *path, GError **error) {
    if (!template_check(entry, error))
        return false;
    if (!entry->key || str_equal(entry->key, "Extends"))
        return true;
    if (str_equal(entry->key, "Description")) {
        if (template->open->len == 1) {
            g_free(template->description);
            template->description = g_strdup(entry->value);
        }
        return true;
    }
    g_autofree char *origin = ini_origin(path, entry);
    ListKey key = template_list_key(entry->key);
    if (key < LIST_KEYS)
        return (key >= KEY_SETUP && *entry->value ? line_assign : list_assign)(template, key, entry->value, origin,
                                                                               error);
    g_autofree char *text = ini_text(entry->value, error);
    Setting setting = setting_for_key(entry->key);
    if (!text)
        return false;
    if (str_equal(entry->key, "Isolation"))
        return template_assign_isolation(template, text, origin, error);
    if (str_equal(entry->key, "Containers"))
        return template_assign_containers(template, text, origin, error);
    if (str_equal(entry->key, "Image")) {
        g_free(template->image);
        template->image = *text ? g_steal_pointer(&text) : NULL;
        return true;
    }
    if (str_equal(entry->key, "Home")) {
        g_free(template->home);
        template->home = *text ? g_steal_pointer(&text) : NULL;
        if (!template->home)
            return true;
        return name_check("saved home", template->home, error);
    }
    g_variant_dict_insert_value(template->origins, setting < SETTINGS ? SETTING_NAMES[setting] : "network",
                                value_text(origin));
    if (setting == SETTINGS)
        return mode_parse(*text ? text : "allowlist", &template->mode, error);
    template->settings[setting] = 0;
    if (!*text)
        return true;
    return setting_parse(setting, text, &template->settings[setting], error);
}

GVariant *template_words(const Template *template, ListKey key) {
    g_autoptr(GPtrArray) words = list_new();
    for (unsigned i = 0; i < template->lists[key]->len; i++)
        list_add(words, dict_string(template->lists[key]->pdata[i], "word"));
    return value_texts(list_strv(words));
}

/* Of two with one name, the later counts. */
static void service_commit(Planner *planner, const char *line) {
    g_autofree char *name = NULL;
    const char *command = service_split(line, &name);
    for (unsigned i = planner->services->len; i-- > 0;)
        if (str_equal(dict_string(planner->services->pdata[i], "name"), name))
            g_ptr_array_remove_index(planner->services, i);
    dicts_add(planner->services, dict_new("name", value_text(name), "command", value_bytes(command), "origin",
                                          value_text(planner->origin), NULL));
}

static void word_commit(Planner *planner, ListKey key, const char *word) {
    bool optional = word[0] == '-';
    if (key == KEY_PASS)
        list_add(planner->passed, word);
    if (key <= KEY_SSH_KEY)
        planner_add_rule(planner, RULE_KINDS[key], word);
    else if (key == KEY_VOLUME)
        list_add_unique(planner->volumes, word);
    else if (key == KEY_SERVICE)
        service_commit(planner, word);
    else if (key == KEY_COPY)
        list_add_unique(planner->copies, word);
    else if (key == KEY_ON_CREATE || key == KEY_ON_START)
        list_add(key == KEY_ON_CREATE ? planner->on_create : planner->on_start, word);
    else if (key >= KEY_HIDE)
        list_add(key == KEY_HIDE ? planner->patterns : key == KEY_CACHE ? planner->caches : planner->setup, word);
    else if (key == KEY_SEARCH_PATH)
        list_add_unique(planner->search_path, word);
    else if (key == KEY_ENVIRONMENT || key == KEY_PASS)
        assignments_set(planner->env, word);
    else
        planner_share(planner, word + optional,
                      (key == KEY_READ_WRITE ? SHARE_WRITABLE : 0) | (optional ? SHARE_OPTIONAL : 0));
}

void template_commit(Template *template) {
    Planner *planner = template->planner;
    /* A path on both lists ends up read-only, since the first share of a path counts. */
    for (ListKey key = 0; key < LIST_KEYS; key++) {
        for (unsigned i = 0; i < template->lists[key]->len; i++) {
            planner->origin = dict_string(template->lists[key]->pdata[i], "origin");
            word_commit(planner, key, dict_string(template->lists[key]->pdata[i], "word"));
        }
    }
    planner->origin = NULL;
    g_auto(GVariantDict) settings = G_VARIANT_DICT_INIT(NULL);
    for (Setting setting = 0; setting < SETTINGS; setting++)
        if (template->settings[setting] != 0)
            g_variant_dict_insert_value(&settings, SETTING_NAMES[setting], value_number(template->settings[setting]));
    planner->settings = g_variant_ref_sink(g_variant_dict_end(&settings));
    planner->origins = g_variant_ref_sink(g_variant_dict_end(template->origins));
    planner->mode = template->mode;
    planner->saved_home = g_strdup(template->home);
    planner->image_name = g_strdup(template->image);
}
