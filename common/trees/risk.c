#include "common/trees/risk.h"

#include "common/base/ini.h"
#include "common/base/path.h"
#include "common/base/pattern.h"
#include "common/system/trace.h"
#include "common/trees/folder.h"
#include "common/trees/git-config.h"
#include "common/trees/named.h"

#include <json.h>

#define LIST_PATH DATA_FOLDER "/risky-files"
#define LIST_LIMIT 65536

static GPtrArray *risks;
static GHashTable *ways; /* the paths that settings name, and the folders above them, in lower case */
static GVariant *project;

/* No file of an agent's can make an exception. */
static void agent_pattern_add(const char *pattern) {
    if (pattern[0] != '!')
        patterns_add(risks, pattern, "coding agents obey it");
}

/* What an agent reads in the home, it reads in a project too: its own folder, and its file of instructions. */
static void agent_entry_add(const IniEntry *entry) {
    g_autoptr(GPtrArray) words = entry->key ? ini_words(entry->value, NULL) : NULL;
    for (unsigned i = 0; words && i < words->len; i++) {
        const char *word = words->pdata[i];
        bool in_home = g_str_has_prefix(word, "~/.") && g_strv_contains(STRV("Copy", "Note"), entry->key);
        g_autofree char *folder = in_home ? g_strndup(word + 2, strcspn(word + 2, "/")) : NULL;
        if (folder && !g_strv_contains(STRV(".config", ".local"), folder))
            agent_pattern_add(folder);
        if (str_equal(entry->key, "Note") || str_equal(entry->key, "ProjectFiles"))
            agent_pattern_add(str_equal(entry->key, "Note") ? path_name(word) : word);
    }
}

static void agents_add(const char *folder) {
    g_autoptr(GDir) listing = folder ? g_dir_open(folder, 0, NULL) : NULL;
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        g_autoptr(GPtrArray) entries = g_str_has_suffix(name, ".conf") ? ini_read(path, NULL) : NULL;
        for (unsigned i = 0; entries && i < entries->len; i++)
            agent_entry_add(entries->pdata[i]);
    }
}

static void way_add(const char *path) {
    g_autofree char *part = g_ascii_strdown(path, -1);
    for (char *end = part + strlen(part); end; end = strrchr(part, '/')) {
        *end = '\0';
        g_hash_table_add(ways, g_strdup(part));
    }
}

/* Callers give paths from the workspace, and for commits, from the top of its repository. Without a reason, only the
 * way to it counts. */
static void path_add(const char *path, const char *reason) {
    g_autoptr(GVariant) git = dict_child(project, "git");
    g_autoptr(GPtrArray) spellings = list_new();
    g_autofree char *end = path_trace_for_writing(path, spellings);
    list_add_unique(spellings, path);
    list_add_unique(spellings, end ? end : path);
    for (const char *const *spelling = list_strv(spellings); *spelling; spelling++) {
        for (const char *const *base = STRV(dict_string(project, "workspace"), dict_string(git, "top")); *base;
             base++) {
            if (!path_within(*spelling, *base) || str_equal(*spelling, *base))
                continue;
            way_add(*spelling + strlen(*base) + 1);
            if (!reason)
                continue;
            g_autoptr(GString) pattern = g_string_new(NULL);
            for (const char *at = *spelling + strlen(*base); *at; at++)
                g_string_append_printf(pattern, strchr("\r\n", *at) ? "?" : strchr("*?[\\ ", *at) ? "\\%c" : "%c", *at);
            patterns_add(risks, pattern->str, reason);
        }
    }
}

static GString *config_read(const char *path) {
    return file_read(AT_FDCWD, path, CONFIG_LIMIT);
}

static void repository_add(const char *tree) {
    g_autoptr(GVariant) git = dict_child(project, "git");
    g_autofree char *marker = g_build_filename(tree, ".git", NULL);
    g_auto(Named) named = named_find(marker, git, dict_string(project, "home"), config_read);
    for (const char *const *folder = list_strv(named.hooks); *folder; folder++) {
        /* Hooks at the top of a project don't make all of it risky. */
        bool is_top = path_within(tree, *folder) || path_within(dict_string(project, "workspace"), *folder);
        for (const char *const *name = is_top ? git_hook_names : STRV(""); *name; name++) {
            g_autofree char *path = g_build_filename(*folder, *name, NULL);
            path_add(path, "git runs hooks");
        }
    }
    for (const char *const *file = list_strv(named.files); *file; file++)
        path_add(*file, g_file_test(*file, G_FILE_TEST_IS_DIR) ? NULL : "your git settings name it");
}

void risks_add_nested(const char *path) {
    g_autofree char *tree = g_build_filename(dict_string(project, "workspace"), path, NULL);
    repository_add(tree);
}

bool risks_load(GVariant *about, GError **error) {
    g_autoptr(GString) text = file_read(AT_FDCWD, LIST_PATH, LIST_LIMIT);
    if (!text)
        return error_errno(error, "cannot read " LIST_PATH);
    risks = patterns_new();
    ways = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    project = g_variant_ref(about);
    agents_add(DATA_FOLDER "/agents");
    agents_add(CONFIG_FOLDER "/agents");
    agents_add(dict_string(about, "agents"));

    g_auto(GStrv) lines = g_strsplit(text->str, "\n", -1);
    const char *reason = NULL;
    for (char **line = lines; *line; line++) {
        if (**line == '[')
            reason = g_intern_string(g_strdelimit(*line + 1, "]", '\0'));
        else
            patterns_add(risks, *line, reason);
    }
    g_autoptr(GVariant) git = dict_child(about, "git");
    repository_add(dict_has(git, "top") ? dict_string(git, "top") : dict_string(about, "workspace"));
    return true;
}

const char *risk_of_path(const char *path, bool parents) {
    g_autofree char *part = g_strdup(path);
    for (char *end = part + strlen(part); end; end = parents ? strrchr(part, '/') : NULL) {
        *end = '\0';
        const Pattern *found = patterns_match(risks, part, true, true);
        if (found && !found->negated)
            return found->label;
        /* An exception is one from the folder that it lies in, and from none above that. */
        if (found && strrchr(part, '/'))
            *strrchr(part, '/') = '\0';
    }
    return NULL;
}

const char *risk_of_leaf(const char *path) {
    g_autofree char *folded = g_ascii_strdown(path, -1);
    return g_hash_table_contains(ways, folded) ? "it is on the way to what your git settings name" : NULL;
}

bool path_is_gits(const char *path) {
    for (const char *at = path; (at = strcasestr(at, ".git")); at++)
        if ((at == path || at[-1] == '/') && strchr("/", at[strlen(".git")]))
            return true;
    return false;
}

const char *risk_of_link(const char *path, const char *target) {
    g_auto(GStrv) parts = g_strsplit(target, "/", -1);
    bool leaves = target[0] == '/';
    bool descended = false;
    int depth = 0;
    for (const char *at = path; *at; at++)
        depth += *at == '/';
    /* After any name, which may be another link, ".." could lead anywhere. */
    for (char **part = parts; *part; part++) {
        leaves = leaves || (str_equal(*part, "..") && (descended || --depth < 0));
        descended = descended || !g_strv_contains(STRV("", ".", ".."), *part);
    }
    return leaves                      ? "the link leaves the project"
           : path_is_gits(target)      ? "the link leads into git's own folder"
           : path_name(path)[0] == '.' ? "the link puts other files in the place of settings"
                                       : NULL;
}

bool risk_needs_contents(const char *path) {
    g_autofree char *name = g_ascii_strdown(path_name(path), -1);
    return g_strv_contains(STRV("package.json", "config", "head", ".git", ".gitattributes"), name);
}

/* Git takes no folder for a repository without such a HEAD. */
static bool text_is_gits(const char *name, const char *text) {
    /* In a commit, a pointer of git-lfs can stand for any text. */
    if (strstr(text, "oid sha256:"))
        return true;
    return g_ascii_strcasecmp(name, "head") == 0
               ? g_str_has_prefix(text, "ref:") || strspn(text, "0123456789abcdefABCDEF") >= 40
               : strcasestr(text, "[core") || strstr(text, "gitdir:");
}

/* What can't be parsed here may still be parsed by npm, so all of it counts. */
static char *scripts_extract(const char *text) {
    json_object *package = json_tokener_parse(text);
    json_object *scripts =
        json_object_is_type(package, json_type_object) ? json_object_object_get(package, "scripts") : NULL;
    char *part = !package || strstr(text, "\\u0000") ? g_strdup(text)
                 : scripts                           ? g_strdup(json_object_to_json_string(scripts))
                                                     : NULL;
    json_object_put(package);
    return part;
}

/* With this attribute, a checkout writes other bytes than the commit shows. */
static char *encodings_extract(const char *text) {
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    g_autoptr(GPtrArray) found = list_new();
    for (char **line = lines; *line; line++)
        if (strstr(*line, "working-tree-encoding"))
            list_add(found, *line);
    return found->len > 0 ? g_strjoinv("\n", (char **)list_strv(found)) : NULL;
}

char *risk_in_contents(const char *path, const char *data, size_t size, const char **reason) {
    bool package = g_ascii_strcasecmp(path_name(path), "package.json") == 0;
    g_autofree char *text = size > 0 ? g_strndup(data, MIN(size, RISK_CONTENTS_LIMIT)) : g_strdup("");
    bool attributes = g_ascii_strcasecmp(path_name(path), ".gitattributes") == 0;
    *reason = package      ? "npm runs its scripts"
              : attributes ? "its encodings make git write other contents than a commit shows"
                           : "it can make git take a folder for a repository, with settings of its own";
    if (size == 0 || !risk_needs_contents(path))
        return NULL;
    if (strlen(text) < size)
        return g_compute_checksum_for_data(G_CHECKSUM_SHA256, (const guchar *)data, size);
    if (attributes)
        return encodings_extract(text);
    return package ? scripts_extract(text) : text_is_gits(path_name(path), text) ? g_steal_pointer(&text) : NULL;
}
