#include "service/policy/policy-file.h"

#include "common/base/ini.h"
#include "common/base/path.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/protocol/image.h"
#include "common/protocol/isolation.h"
#include "common/protocol/settings.h"
#include "common/rules/proxy.h"
#include "common/rules/standin.h"
#include "common/rules/web-rule.h"
#include "service/lifecycle/pool.h"
#include "service/policy/policy.h"

#include <sys/stat.h>

#define WORDS_LIMIT 4096
#define PROBLEMS_LIMIT 20

#define LIST_KEYS "Deny", "AllowOnly", "NeverShare", "Templates", "Images", "AdminOnly", "Forbid", "NoProxy"
#define KEYS                                                                                                           \
    STRV(LIST_KEYS, SETTING_FILE_KEYS, "UserSandboxes", "UserMemoryMax", "UserTasksMax", "UserDiskMax", "Proxy",       \
         "WarmSandboxes", "WarmTime", "TrashTime", "StandInRange", "MinimumIsolation", "VmKernel", "VmAccelerator",    \
         "Runsc", "UserAuditMax", "AuditPrograms")

static char *path_settle(const char *word, const char *shown, GError **error) {
    bool at_home = g_str_has_prefix(word, "%h") || word[0] == '~';
    const char *rest = word + (word[0] == '~' ? 1 : at_home ? 2 : 0);
    g_autofree char *clean =
        *rest == '/' || (at_home && !*rest) ? g_canonicalize_filename(*rest ? rest : "/", "/") : NULL;
    if (path_is_clean(clean) && !strstr(word, "**") && !strstr(word, "/..") && (at_home || !str_equal(clean, "/")))
        return g_strconcat(at_home ? "~" : "", str_equal(clean, "/") ? "" : clean, NULL);
    error_format(error, ERROR_INVALID,
                 "%s is not a path to keep out: write it like /srv/keys, ~/.ssh or /home/*/.aws, without ** or ..",
                 shown);
    return NULL;
}

static char *image_settle(const char *word, const char *shown, GError **error) {
    if (str_equal(word, "none") || image_name_digest(word))
        return g_strdup(image_name_digest(word) ? image_name_digest(word) : word);
    error_format(error, ERROR_INVALID,
                 "%s has no digest: Images= takes none, or sha256: and 64 digits, since users name images as they like",
                 shown);
    return NULL;
}

static char *word_settle(const char *key, const char *word, GError **error) {
    g_autofree char *shown = text_quote(word);
    g_autofree char *known = g_strjoinv(", ", (char **)WEAKENINGS);
    if (str_equal(key, "NoProxy") || (str_equal(key, "AllowOnly") && str_equal(word, "none")))
        return g_strdup(word);
    if (str_equal(key, "NeverShare"))
        return path_settle(word, shown, error);
    if (str_equal(key, "Images"))
        return image_settle(word, shown, error);
    if (str_equal(key, "Templates"))
        return name_check("template", word, error) ? g_strdup(word) : NULL;
    if (str_equal(key, "AllowOnly") && web_rule_is_meant(word)) {
        error_format(error, ERROR_INVALID, "%s has methods: AllowOnly= takes whole hosts, and Deny= also requests",
                     shown);
        return NULL;
    }
    /* A registry is whatever the user says it is, so it is refused here. */
    if (str_equal(key, "Deny") || str_equal(key, "AllowOnly"))
        return rule_settle(str_equal(key, "Deny") || word[0] == '@' ? "deny" : "allow", word, error);
    if (g_strv_contains(WEAKENINGS, word))
        return g_strdup(word);
    error_format(error, ERROR_INVALID, "%s is no weakening option: there are %s", shown, known);
    return NULL;
}

static bool list_assign(GPtrArray *values, const IniEntry *entry, const char *origin, GError **error) {
    g_autoptr(GPtrArray) words = ini_words(entry->value, error);
    if (!words)
        return false;
    if (str_equal(entry->key, "Deny") || str_equal(entry->key, "AllowOnly"))
        web_rules_join(words);
    if (words->len == 0)
        g_ptr_array_set_size(values, 0);
    if (values->len + words->len > WORDS_LIMIT)
        return error_set(error, ERROR_LIMIT, "%s= has more than %d values", entry->key, WORDS_LIMIT);
    for (const char *const *word = list_strv(words); *word; word++) {
        /* "a, b" would otherwise protect a path that ends in a comma. */
        if (!str_equal(entry->key, "NoProxy") &&
            (g_str_has_suffix(*word, ",") || strstr(*word, ",/") || strstr(*word, ",~")))
            return error_set(error, ERROR_INVALID, "values are separated by spaces, not commas");
        g_autofree char *value = word_settle(entry->key, *word, error);
        if (!value)
            return false;
        dicts_add(values, dict_new("value", value_bytes(value), "origin", value_text(origin), NULL));
    }
    return true;
}

static bool single_assign(GPtrArray *values, const char *key, const char *value, const char *origin, GError **error) {
    g_autofree char *text = ini_text(value, error);
    Setting setting = setting_for_key(key + (g_str_has_prefix(key, "User") ? strlen("User") : 0));
    guint64 number = QUANTITY_NONE;
    g_ptr_array_set_size(values, 0);
    if (!text || !*text)
        return text != NULL;
    if (str_equal(key, "Proxy")) {
        g_autoptr(Proxy) proxy = proxy_parse(text, NULL, error);
        if (!proxy)
            return false;
    } else if (str_equal(key, "StandInRange")) {
        if (!stand_in_range_parse(text, &(Range){0}, error))
            return false;
    } else if (str_equal(key, "MinimumIsolation")) {
        if (!isolation_parse(text, &(Isolation){0}, error))
            return false;
    } else if (str_equal(key, "VmKernel") || str_equal(key, "Runsc")) {
        if (!path_is_clean(text) || str_equal(text, "/"))
            return error_set(error, ERROR_INVALID, "%s= takes the absolute path of a %s, without . or ..", key,
                             str_equal(key, "Runsc") ? "program" : "kernel");
    } else if (str_equal(key, "VmAccelerator")) {
        if (!g_strv_contains(STRV("kvm", "emulate"), text))
            return error_set(error, ERROR_INVALID, "VmAccelerator= takes kvm or emulate");
    } else if (str_equal(key, "AuditPrograms")) {
        for (number = 0; !str_equal(AUDIT_PROGRAMS_NAMES[number], text); number++)
            if (number == AUDIT_PROGRAMS_NONE)
                return error_set(error, ERROR_INVALID, "AuditPrograms= takes all, folded or none");
    } else if (str_equal(key, "WarmSandboxes")) {
        if (!text_to_number(text, POOL_SIZE_LIMIT, &number))
            return error_set(error, ERROR_INVALID, "WarmSandboxes= takes a whole number from 0 to %d", POOL_SIZE_LIMIT);
    } else if (str_equal(key, "TrashTime") && g_strv_contains(STRV("0", "0s"), text)) {
        number = 0;
    } else if (str_equal(key, "WarmTime") || str_equal(key, "TrashTime")) {
        if (!timespan_parse(text, &number, error))
            return false;
    } else if (str_equal(key, "UserAuditMax")) {
        if (!size_parse(text, &number, error))
            return false;
    } else if (setting < SETTINGS) {
        if (!setting_parse(setting, text, &number, error))
            return false;
    } else if (!g_strv_contains(UNLIMITED, text) && !text_to_number(text, G_MAXINT, &number)) {
        return error_set(error, ERROR_INVALID, "%s= takes a whole number, or unlimited", key);
    }
    dicts_add(values,
              dict_new("value", value_bytes(text), "origin", value_text(origin), "number", value_number(number), NULL));
    return true;
}

static bool entry_assign(GHashTable *keys, const IniEntry *entry, const char *path, GError **error) {
    if (!entry->section || g_ascii_strcasecmp(entry->section, "Policy") != 0)
        return error_set(error, ERROR_INVALID, "the policy has one section, and it starts with the line [Policy]");
    if (!entry->key)
        return true;
    Setting setting = setting_for_key(entry->key);
    const char *key = setting < SETTINGS ? STRV(SETTING_FILE_KEYS)[setting] : entry->key;
    g_autofree char *shown = text_quote(key);
    g_autofree char *origin = ini_origin(path, entry);
    GPtrArray *values = g_hash_table_lookup(keys, key);
    if (!values)
        return error_set(error, ERROR_INVALID, "unknown key %s; the nearest valid key is %s=", shown,
                         text_nearest(key, KEYS));
    return g_strv_contains(STRV(LIST_KEYS), key) ? list_assign(values, entry, origin, error)
                                                 : single_assign(values, key, entry->value, origin, error);
}

static void file_apply(GHashTable *keys, const char *path, GPtrArray *files, GPtrArray *problems) {
    g_autoptr(GError) error = NULL;
    g_autofree char *real = realpath(path, NULL);
    if (str_equal(real, "/dev/null"))
        return;
    g_autoptr(GPtrArray) entries = ini_read(path, &error);
    if (!entries) {
        list_add(problems, error->message);
        return;
    }
    for (unsigned i = 0; i < entries->len && problems->len < PROBLEMS_LIMIT; i++) {
        const IniEntry *entry = entries->pdata[i];
        if (entry->key)
            list_add_unique(files, path);
        if (!entry_assign(keys, entry, path, &error)) {
            ini_blame(&error, path, entry->line);
            list_add(problems, error->message);
            g_clear_error(&error);
        }
    }
}

/* A link that leads nowhere, or a folder that can't be read, is a policy that we don't know. */
static GPtrArray *paths_find(const char *path, GPtrArray *problems) {
    g_autofree char *folder = g_strconcat(path, ".d", NULL);
    g_autoptr(GError) error = NULL;
    struct stat st;
    g_autoptr(GDir) listing = lstat(folder, &st) == 0 || errno != ENOENT ? g_dir_open(folder, 0, &error) : NULL;
    GPtrArray *paths = list_new();
    if (error)
        list_add(problems, error->message);
    for (const char *name; listing && (name = g_dir_read_name(listing));)
        if (name[0] != '.' && g_str_has_suffix(name, ".conf"))
            g_ptr_array_add(paths, g_build_filename(folder, name, NULL));
    list_sort(paths);
    if (lstat(path, &st) == 0 || errno != ENOENT || !str_equal(path, POLICY_PATH))
        g_ptr_array_insert(paths, 0, g_strdup(path));
    return paths;
}

GVariant *policy_read(const char *path, GPtrArray *problems) {
    g_autoptr(GHashTable) keys =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GPtrArray) paths = paths_find(path, problems);
    g_autoptr(GPtrArray) files = list_new();
    for (const char *const *key = KEYS; *key; key++)
        g_hash_table_insert(keys, (void *)*key, dicts_new());
    for (unsigned i = 0; i < paths->len; i++)
        file_apply(keys, paths->pdata[i], files, problems);
    if (problems->len > 0)
        return NULL;
    g_auto(GVariantDict) policy = G_VARIANT_DICT_INIT(NULL);
    for (const char *const *key = KEYS; *key; key++) {
        GPtrArray *values = g_hash_table_lookup(keys, *key);
        if (values->len > 0)
            g_variant_dict_insert_value(&policy, *key, dicts_pack(values));
    }
    g_variant_dict_insert_value(&policy, "files", value_bytes_list(list_strv(files)));
    return g_variant_ref_sink(g_variant_dict_end(&policy));
}
