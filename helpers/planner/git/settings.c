/* Git itself parses each file. That takes a scope, and so longer than the rest of a start, so the daemon keeps the
 * answers for the next plan, by the files' hashes. Credentials are taken out before that. */
#include "helpers/planner/git/settings.h"

#include "common/system/credentials.h"
#include "common/system/never.h"
#include "common/system/user-program.h"
#include "common/trees/git-config.h"

#include <pwd.h>

#define INCLUDE_DEPTH 10
#define FILES_LIMIT 64
/* For what a sandbox may have written: the files that it includes, and the settings taken from each. */
#define DOUBTED_LIMIT 16
#define SETTINGS_LIMIT ((size_t)1 << 20)
#define NAMED_FILE_LIMIT ((size_t)256 * 1024)
/* In an answer, it stands before the key of a setting that is withheld. */
#define WITHHELD '!'

typedef struct {
    Planner *planner;
    GChecksum *sum;
    unsigned files;
    unsigned doubted_files;
    bool incomplete;
} Reader;

static void setting_free(void *data) {
    GitSetting *setting = data;
    g_free(setting->key);
    g_free(setting->value);
    g_clear_pointer(&setting->included, g_ptr_array_unref);
    g_free(setting);
}

void git_settings_clear(GitSettings *settings) {
    g_clear_pointer(&settings->list, g_ptr_array_unref);
    g_free(settings->hash);
}

char *git_path_expand(const Planner *planner, const char *value) {
    if (value[0] != '~')
        return g_strdup(value);
    const char *rest = value + strcspn(value, "/");
    g_autofree char *name = g_strndup(value + 1, (size_t)(rest - value) - 1);
    if (!*name)
        return g_strconcat(planner->home, rest, NULL);
    const struct passwd *account = getpwnam(name);
    return account ? g_strconcat(account->pw_dir, rest, NULL) : g_strdup(value);
}

GString *git_file_read(const Planner *planner, const char *path) {
    g_autofree char *real = planner_resolve(planner, path, NULL);
    if (!real)
        return NULL;
    g_autoptr(GPtrArray) never = never_expand(planner->policy, planner->home);
    return never_check(never, real, NULL) ? file_read(AT_FDCWD, real, NAMED_FILE_LIMIT) : NULL;
}

static bool value_is_false(const char *value) {
    g_autofree char *lower = g_ascii_strdown(value, -1);
    return g_strv_contains(STRV("false", "no", "off", "0", ""), lower);
}

bool git_value_is_true(const char *value) {
    return !value || !value_is_false(value);
}

bool git_value_is_boolean(const char *value) {
    g_autofree char *lower = g_ascii_strdown(value ? value : "true", -1);
    return value_is_false(lower) || g_strv_contains(STRV("true", "yes", "on", "1"), lower);
}

static void quoted_append(GString *text, const char *value, size_t length) {
    g_string_append_c(text, '"');
    for (size_t i = 0; i < length; i++) {
        if (strchr("\\\"\n", value[i]))
            g_string_append_c(text, '\\');
        g_string_append_c(text, value[i] == '\n' ? 'n' : value[i]);
    }
    g_string_append_c(text, '"');
}

void git_setting_write(GString *text, const char *key, const char *value) {
    const char *first = strchr(key, '.');
    const char *last = strrchr(key, '.');
    g_string_append_printf(text, "[%.*s", (int)(first - key), key);
    if (first != last) {
        g_string_append_c(text, ' ');
        quoted_append(text, first + 1, (size_t)(last - first) - 1);
    }
    g_string_append_printf(text, "]\n\t%s", last + 1);
    if (value) {
        g_string_append(text, " = ");
        quoted_append(text, value, strlen(value));
    }
    g_string_append_c(text, '\n');
}

/* The user of an ssh address is no secret, and git needs it. */
static char *login_remove(const char *text) {
    g_autoptr(GRegex) login = g_regex_new("(https?://)[^/\\s]*@", G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
    char *plain = g_regex_replace(login, text, -1, 0, "\\1", 0, NULL);
    return plain ? plain : g_strdup(text);
}

/* One entry of git's listing, which is a key, or a key, a newline and a value, as it may be kept. NULL if it is not. */
static char *entry_screen(const char *entry) {
    g_autofree char *key = g_strndup(entry, strcspn(entry, "\n"));
    const char *value = entry[strlen(key)] ? entry + strlen(key) + 1 : NULL;
    Treatment treatment = treatment_of(key);
    if (!strchr(key, '.') || treatment == TREAT_DROP || (treatment == TREAT_UNKNOWN && !git_value_is_boolean(value)))
        return NULL;
    /* These values stay outside, or are public keys and paths, which can look like tokens. */
    if (treatment == TREAT_SIGNER)
        return g_strdup(entry);
    bool names_path = treatment == TREAT_INCLUDE || treatment == TREAT_FILE || treatment == TREAT_FOLDER;
    g_autofree char *plain = treatment == TREAT_REWRITE ? login_remove(entry) : g_strdup(entry);
    if (treatment != TREAT_TELL && !text_has_credential(names_path ? key : plain))
        return g_steal_pointer(&plain);
    if (treatment == TREAT_UNKNOWN)
        return NULL;
    if (!text_has_credential(key))
        return g_strdup_printf("%c%s", WITHHELD, key);
    return g_strdup_printf("%c%.*s.*%s", WITHHELD, (int)strcspn(key, "."), key, strrchr(key, '.'));
}

static const char *git_find(void) {
    for (const char *const *path = STRV("/usr/bin/git", "/usr/local/bin/git"); *path; path++)
        if (access(*path, X_OK) == 0)
            return g_intern_string(*path);
    return NULL;
}

static GStrv entries_ask(const char *path) {
    g_autoptr(GString) listing =
        user_program_run(STRV(git_find(), "config", "--file", path, "--null", "--list"), STRV("LC_ALL=C"));
    if (!listing)
        return NULL;
    g_autoptr(GStrvBuilder) entries = g_strv_builder_new();
    for (size_t at = 0; at < listing->len; at += strlen(listing->str + at) + 1) {
        g_autofree char *entry = entry_screen(listing->str + at);
        if (entry)
            g_strv_builder_add(entries, entry);
    }
    return g_strv_builder_end(entries);
}

static char *file_hash(const char *path) {
    g_autoptr(GString) text = file_read(AT_FDCWD, path, SETTINGS_LIMIT);
    return text ? g_compute_checksum_for_data(G_CHECKSUM_SHA256, (guchar *)text->str, text->len) : NULL;
}

static void entries_learn(Planner *planner, const char *hash, GStrv entries) {
    g_autoptr(GVariant) before = planner->learned;
    planner->learned =
        g_variant_ref_sink(dict_with(before, hash, value_bytes_list((const char *const *)entries), NULL));
}

static GStrv entries_list(Planner *planner, const char *path) {
    g_autofree char *hash = file_hash(path);
    if (!hash)
        return NULL;
    bool known = dict_has(planner->known, hash);
    GStrv entries = known ? dict_strings(planner->known, hash) : entries_ask(path);
    g_autofree char *after = known ? g_strdup(hash) : file_hash(path);
    if (entries && str_equal(hash, after))
        entries_learn(planner, hash, entries);
    return entries;
}

static void sum_add(const Reader *reader, const char *text) {
    g_checksum_update(reader->sum, (const guchar *)text, (gssize)strlen(text) + 1);
}

static void setting_add(const Reader *reader, GPtrArray *list, GitSetting setting) {
    g_ptr_array_add(list, g_memdup2(&setting, sizeof setting));
    sum_add(reader, setting.key);
    sum_add(reader, setting.value ? setting.value : "\n");
    if (setting.treatment != TREAT_FILE || !setting.value)
        return;
    g_autofree char *path = git_path_expand(reader->planner, setting.value);
    g_autoptr(GString) text = git_file_read(reader->planner, path);
    sum_add(reader, text ? text->str : "");
}

static GitSetting setting_parse_entry(const char *entry) {
    GitSetting setting = {.withheld = entry[0] == WITHHELD};
    entry += setting.withheld;
    setting.key = g_strndup(entry, strcspn(entry, "\n"));
    setting.value = g_strdup(strchr(entry, '\n') ? strchr(entry, '\n') + 1 : NULL);
    setting.treatment = treatment_of(setting.key);
    return setting;
}

/* The condition in an include's key, without the parts that depend on the file and the home. */
static char *condition_settle(const Planner *planner, const char *key, const char *folder) {
    const char *start = strchr(key, '.') + 1;
    g_autofree char *condition = g_strndup(start, (size_t)(strrchr(key, '.') - start));
    char *colon = strchr(condition, ':');
    if (!colon || !g_str_has_prefix(condition, "gitdir"))
        return g_steal_pointer(&condition);
    *colon = '\0';
    const char *given = colon + 1;
    g_autofree char *pattern =
        g_str_has_prefix(given, "./") ? g_strconcat(folder, given + 1, NULL) : git_path_expand(planner, given);
    return g_strconcat(condition, ":", pattern, NULL);
}

/* For a file that a sandbox may have written, which git is never given. Git can't commit without an identity, and that
 * shares no path and runs no program, whoever wrote it. */
static GStrv identity_list(const char *file) {
    g_autoptr(GString) text = file_read(AT_FDCWD, file, SETTINGS_LIMIT);
    g_autoptr(GPtrArray) all = text ? config_parse(text) : NULL;
    g_autoptr(GStrvBuilder) entries = g_strv_builder_new();
    for (unsigned i = 0, kept = 0; all && i < all->len && kept < DOUBTED_LIMIT; i++) {
        const ConfigEntry *found = all->pdata[i];
        if (!g_strv_contains(STRV("user.name", "user.email"), found->key) && treatment_of(found->key) != TREAT_INCLUDE)
            continue;
        g_autofree char *whole = g_strjoin("\n", found->key, found->value, NULL);
        g_autofree char *entry = strlen(whole) < PATH_MAX ? entry_screen(whole) : NULL;
        if (entry)
            g_strv_builder_add(entries, entry);
        kept++;
    }
    return g_strv_builder_end(entries);
}

/* Sets *doubted if a sandbox may have written the file. */
static GStrv file_list(Reader *reader, const char *file, bool *doubted) {
    if (!g_file_test(file, G_FILE_TEST_IS_REGULAR))
        return NULL;
    g_autofree char *real = *doubted ? NULL : planner_resolve(reader->planner, file, NULL);
    GStrv entries = real ? entries_list(reader->planner, real) : NULL;
    if (entries)
        return entries;
    reader->incomplete = true;
    if (real) {
        planner_notice(reader->planner,
                       "git inside goes without %s, which git cannot read: `git config --list` says why", file);
        return NULL;
    }
    if (!*doubted)
        planner_notice(reader->planner,
                       "git inside takes only your name and email from %s, since it lies in a folder that one of your "
                       "sandboxes can write to",
                       file);
    *doubted = true;
    return identity_list(file);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by INCLUDE_DEPTH and DOUBTED_LIMIT */
static void file_add(Reader *reader, GPtrArray *list, const char *file, unsigned depth, bool doubted) {
    if (doubted && ++reader->doubted_files > DOUBTED_LIMIT)
        return;
    if (!doubted && (depth > INCLUDE_DEPTH || ++reader->files > FILES_LIMIT)) {
        planner_notice(reader->planner,
                       "git inside goes without %s: your settings include too many files, or each other", file);
        return;
    }
    g_auto(GStrv) entries = file_list(reader, file, &doubted);
    g_autofree char *folder = g_path_get_dirname(file);
    for (char **entry = entries; entry && *entry; entry++) {
        GitSetting setting = setting_parse_entry(*entry);
        if (setting.treatment != TREAT_INCLUDE || !setting.value) {
            setting_add(reader, list, setting);
            continue;
        }
        g_autofree char *key = setting.key;
        g_autofree char *given = setting.value;
        g_autofree char *expanded = git_path_expand(reader->planner, given);
        g_autofree char *path = expanded[0] == '/' ? g_strdup(expanded) : g_build_filename(folder, expanded, NULL);
        if (str_equal(key, "include.path")) {
            file_add(reader, list, path, depth + 1, doubted);
            continue;
        }
        setting.value = condition_settle(reader->planner, key, folder);
        setting.key = g_strconcat("includeif.", setting.value, ".path", NULL);
        setting.included = g_ptr_array_new_with_free_func(setting_free);
        setting_add(reader, list, setting);
        file_add(reader, setting.included, path, depth + 1, doubted);
        sum_add(reader, "");
    }
}

/* The files that git reads where no setting names another. */
static void defaults_add(const Reader *reader, GPtrArray *list) {
    const char *const defaults[][2] = {{"core.excludesfile", "git/ignore"}, {"core.attributesfile", "git/attributes"}};
    for (size_t i = 0; i < G_N_ELEMENTS(defaults); i++) {
        char *path = planner_user_path(reader->planner, "XDG_CONFIG_HOME", ".config", defaults[i][1]);
        setting_add(reader, list, (GitSetting){g_strdup(defaults[i][0]), path, TREAT_FILE});
    }
}

GPtrArray *git_settings_files(const Planner *planner) {
    const char *no_system = planner_getenv(planner, "GIT_CONFIG_NOSYSTEM");
    const char *system = planner_getenv(planner, "GIT_CONFIG_SYSTEM");
    const char *global = planner_getenv(planner, "GIT_CONFIG_GLOBAL");
    GPtrArray *files = list_new();
    if (!no_system || !git_value_is_true(no_system))
        list_add(files, system ? system : "/etc/gitconfig");
    if (global) {
        list_add(files, global);
        return files;
    }
    g_ptr_array_add(files, planner_user_path(planner, "XDG_CONFIG_HOME", ".config", "git/config"));
    g_ptr_array_add(files, g_build_filename(planner->home, ".gitconfig", NULL));
    return files;
}

bool git_settings_read(Planner *planner, GitSettings *settings, GError **error) {
    if (!treatments_load(error))
        return false;
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    g_autoptr(GPtrArray) files = git_settings_files(planner);
    GPtrArray *list = g_ptr_array_new_with_free_func(setting_free);
    Reader reader = {planner, sum};
    defaults_add(&reader, list);
    for (unsigned i = 0; git_find() && i < files->len; i++)
        file_add(&reader, list, files->pdata[i], 0, false);
    *settings = (GitSettings){list, g_strdup(g_checksum_get_string(sum)), reader.incomplete};
    return true;
}
