#include "common/trees/named.h"

#include "common/trees/folder.h"
#include "common/trees/git-config.h"
#include "common/trees/git-settings.h"

#define SETTINGS_FILES_LIMIT 64
#define FILES_LIMIT 1024
#define TOP_COMMAND "git rev-parse --show-toplevel"
#define USUAL_SETTINGS STRV("/etc/gitconfig", "~/.config/git/config", "~/.gitconfig")

const char *const git_hook_names[] = {"applypatch-msg",
                                      "commit-msg",
                                      "fsmonitor-watchman",
                                      "p4-changelist",
                                      "p4-post-changelist",
                                      "p4-pre-submit",
                                      "p4-prepare-changelist",
                                      "post-applypatch",
                                      "post-checkout",
                                      "post-commit",
                                      "post-index-change",
                                      "post-merge",
                                      "post-receive",
                                      "post-rewrite",
                                      "post-update",
                                      "pre-applypatch",
                                      "pre-auto-gc",
                                      "pre-commit",
                                      "pre-merge-commit",
                                      "pre-push",
                                      "pre-rebase",
                                      "pre-receive",
                                      "prepare-commit-msg",
                                      "proc-receive",
                                      "push-to-checkout",
                                      "reference-transaction",
                                      "sendemail-validate",
                                      "update",
                                      NULL};

typedef struct {
    Named *named;
    const char *tree;
    const char *home;
    GString *(*read)(const char *path);
    GPtrArray *hooks;    /* each value of core.hooksPath, since conditions decide which is in force */
    GPtrArray *searched; /* files of settings, which may include each other */
} Search;

char *pointer_read(const char *marker) {
    char *target = g_file_read_link(marker, NULL);
    g_autoptr(GString) text = target ? NULL : file_read(AT_FDCWD, marker, PATH_MAX);
    if (!text || !g_str_has_prefix(text->str, "gitdir: "))
        return target;
    while (strchr("\r\n", text->str[text->len - 1]))
        g_string_truncate(text, text->len - 1);
    return g_strdup(text->str + strlen("gitdir: "));
}

/* Each ".." stays, since the name before it may be a link. */
static char *path_absolute(const char *path, const char *base) {
    g_autofree char *whole = g_path_is_absolute(path) ? g_strdup(path) : path_join(base, path);
    g_auto(GStrv) names = g_strsplit(whole, "/", -1);
    GString *tidy = g_string_new(NULL);
    for (char **name = names; *name; name++)
        if (**name && !str_equal(*name, "."))
            g_string_append_printf(tidy, "/%s", *name);
    return g_string_free(tidy->len > 0 ? tidy : g_string_append_c(tidy, '/'), false);
}

static char *path_from(const Search *search, const char *value, const char *base) {
    g_autofree char *expanded =
        g_str_has_prefix(value, "~/") ? g_strconcat(search->home, value + 1, NULL) : g_strdup(value);
    return path_absolute(expanded, base);
}

static bool word_is_interpreter(const char *word) {
    g_autofree char *name = g_strndup(path_name(word), strcspn(path_name(word), G_CSET_DIGITS));
    return g_strv_contains(STRV("sh", "bash", "dash", "zsh", "python", "node", "perl", "ruby", "php"), name);
}

static bool name_is_document(const char *path) {
    const char *ending = strrchr(path_name(path), '.');
    return ending && g_strv_contains(STRV(".md", ".txt", ".org", ".rst", ".log"), ending);
}

/* Programs run at the top of the work tree. An alias that names one there asks for each project's own script, as if the
 * user typed its name, so only an alias's absolute paths count. What is at a path now has no say, since the sandbox
 * may have put it there. */
static void words_search(Search *search, const char *const *words, bool is_alias) {
    bool is_operand = false; /* a file for output, or a folder to enter */
    bool script_is_next = false;
    for (const char *const *word = words; *word; word++) {
        if (!**word)
            continue;
        bool is_absolute = **word == '/' || **word == '~';
        bool is_option = **word == '-';
        bool is_path = strchr(*word, '/') || (script_is_next && !is_option && **word != '>');
        g_autofree char *path = is_path && !is_operand ? path_from(search, *word, search->tree) : NULL;
        if (path && (!is_alias || (is_absolute && !name_is_document(path))))
            list_add_unique(search->named->files, path);
        is_operand = g_strv_contains(STRV(">", "cd"), *word) || (str_equal(*word, "-C") && !script_is_next);
        script_is_next =
            word_is_interpreter(*word) || (script_is_next && is_option && !g_strv_contains(STRV("-c", "-m"), *word));
    }
}

static void folder_substitute(GString *text, const char *const *spellings, const char *folder) {
    for (; *spellings; spellings++) {
        g_autofree char *quoted = g_strconcat("\"", *spellings, "\"/", NULL);
        g_autofree char *bare = g_strconcat(*spellings, "/", NULL);
        g_string_replace(text, quoted, folder, 0);
        g_string_replace(text, bare, folder, 0);
    }
}

/* Git runs some settings as they stand, and gives others to a shell, which may start another shell in turn. */
static void command_search(Search *search, const char *command, bool is_alias) {
    g_autoptr(GString) text = g_string_new(command + (command[0] == '!'));
    folder_substitute(text, STRV("$HOME", "${HOME}"), "~/");
    folder_substitute(text, STRV("$PWD", "${PWD}", "$(pwd)", "$(" TOP_COMMAND ")", "`" TOP_COMMAND "`"), "./");
    if (!is_alias && !strstr(text->str, " ../"))
        words_search(search, STRV(text->str), false);
    g_string_replace(text, ">", " > ", 0);
    g_auto(GStrv) words = NULL;
    if (g_shell_parse_argv(text->str, NULL, &words, NULL))
        words_search(search, (const char *const *)words, is_alias);
    g_auto(GStrv) pieces = g_strsplit_set(text->str, " \t\n\"'!;&|()`<", -1);
    words_search(search, (const char *const *)pieces, is_alias);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by SETTINGS_FILES_LIMIT */
static void config_search(Search *search, const char *file) {
    bool is_due = search->searched->len < SETTINGS_FILES_LIMIT && !list_has(search->searched, file);
    g_autoptr(GString) text = is_due ? search->read(file) : NULL;
    if (text)
        list_add(search->searched, file);
    g_autoptr(GPtrArray) entries = text ? config_parse(text) : NULL;
    g_autofree char *folder = g_path_get_dirname(file);
    for (unsigned i = 0; entries && i < entries->len && search->named->files->len < FILES_LIMIT; i++) {
        const ConfigEntry *entry = entries->pdata[i];
        if (entry->value && str_equal(entry->key, "core.hookspath") && search->hooks->len < FILES_LIMIT)
            list_add_unique(search->hooks, entry->value);
        if (!entry->value || !setting_names_file(entry->key))
            continue;
        if (!g_str_has_prefix(entry->key, "include")) {
            command_search(search, entry->value, g_str_has_prefix(entry->key, "alias."));
            continue;
        }
        g_autofree char *included = path_from(search, entry->value, folder);
        list_add_unique(search->named->files, included);
        config_search(search, included);
    }
}

char *hook_target(int folder, const char *hook, const char *base) {
    char target[PATH_MAX] = "";
    return readlinkat(folder, hook, target, sizeof target - 1) > 0 ? path_absolute(target, base) : NULL;
}

static void hooks_search(Named *named, const char *folder) {
    g_autofree char *real = realpath(folder, NULL);
    /* Husky's own folder only passes each hook on to a script in the folder above. */
    g_ptr_array_add(named->hooks, g_str_has_suffix(folder, "/_") ? g_path_get_dirname(folder) : g_strdup(folder));
    for (const char *const *name = git_hook_names; real && *name; name++) {
        g_autofree char *hook = path_join(real, *name);
        g_autofree char *target = hook_target(AT_FDCWD, hook, real);
        if (!target || list_has(named->files, target))
            continue;
        list_add(named->files, target);
        g_hash_table_insert(named->links, g_steal_pointer(&target), g_steal_pointer(&hook));
    }
}

/* Those in their usual places count too, since the user's next shell may lack the variable that names others. */
static void users_settings_search(Search *search, GVariant *git) {
    g_auto(GStrv) chosen = dict_strings(git, "settings-files");
    g_autoptr(GPtrArray) files = list_new();
    for (const char *const **list = (const char *const *[]){USUAL_SETTINGS, (const char *const *)chosen, NULL}; *list;
         list++) {
        for (const char *const *name = *list; *name; name++) {
            g_autofree char *file = path_from(search, *name, search->tree);
            list_add_unique(files, file);
        }
    }
    for (const char *const *file = list_strv(files); *file; file++) {
        list_add_unique(search->named->files, *file);
        config_search(search, *file);
    }
    if (dict_has(git, "hooks"))
        list_add_unique(search->hooks, dict_string(git, "hooks"));
}

/* A repository's own core.hooksPath replaces the user's, but other repositories still run a folder at a fixed path. */
static void hooks_paths_search(const Search *search, unsigned own_count) {
    for (unsigned i = 0; i < search->hooks->len; i++) {
        const char *value = search->hooks->pdata[i];
        g_autofree char *folder = path_from(search, value, search->tree);
        if (own_count == 0 || i < own_count || *value == '/' || *value == '~')
            hooks_search(search->named, folder);
    }
}

static Named named_new(void) {
    return (Named){.hooks = list_new(),
                   .files = list_new(),
                   .links = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
}

Named named_find(const char *marker, GVariant *git, const char *home, GString *(*read)(const char *path)) {
    g_autofree char *tree = g_str_has_suffix(marker, "/.git") ? g_path_get_dirname(marker) : g_strdup(marker);
    g_autofree char *pointer = pointer_read(marker);
    Named named = named_new();
    named.own = pointer ? g_canonicalize_filename(pointer, tree) : g_strdup(marker);
    g_autofree char *commondir = path_join(named.own, "commondir");
    g_autoptr(GString) common = file_read(AT_FDCWD, commondir, PATH_MAX);
    named.common = g_canonicalize_filename(common ? g_strchomp(common->str) : ".", named.own);

    g_autoptr(GPtrArray) hooks = list_new();
    g_autoptr(GPtrArray) searched = list_new();
    Search search = {&named, tree, home, read, hooks, searched};
    g_autofree char *config = path_join(named.common, "config");
    g_autofree char *own_config = path_join(named.own, "config.worktree");
    config_search(&search, config);
    config_search(&search, own_config);
    unsigned own_count = hooks->len;
    users_settings_search(&search, git);
    /* Last, so that a file which a setting names never counts as only a link's target. */
    hooks_paths_search(&search, own_count);
    g_autofree char *usual_hooks = path_join(named.common, "hooks");
    if (own_count == 0 && !dict_has(git, "hooks"))
        hooks_search(&named, usual_hooks);
    return named;
}

Named named_by_user(const char *tree, GVariant *git, const char *home, GString *(*read)(const char *path)) {
    Named named = named_new();
    g_autoptr(GPtrArray) hooks = list_new();
    g_autoptr(GPtrArray) searched = list_new();
    Search search = {&named, tree, home, read, hooks, searched};
    users_settings_search(&search, git);
    hooks_paths_search(&search, 0);
    return named;
}

void named_clear(Named *named) {
    g_clear_pointer(&named->own, g_free);
    g_clear_pointer(&named->common, g_free);
    g_clear_pointer(&named->hooks, g_ptr_array_unref);
    g_clear_pointer(&named->files, g_ptr_array_unref);
    g_clear_pointer(&named->links, g_hash_table_unref);
}
