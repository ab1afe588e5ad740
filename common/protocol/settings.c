#include "common/protocol/settings.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"

#define TASKS_LIMIT 4194304
#define CPU_PERCENT_LIMIT 409600
#define MEMORY_MINIMUM ((guint64)8 << 20)
#define DISK_MINIMUM ((guint64)1 << 20)
#define DEFAULT_AUTO_STOP ((guint64)3600 * SECONDS)
#define DEFAULT_AUTO_ARCHIVE ((guint64)7 * 24 * 3600 * SECONDS)
#define DEFAULT_TASKS 8192
#define DEFAULT_VM_MEMORY_MOST ((guint64)8 << 30)

Setting setting_for_key(const char *key) {
    Setting setting = 0;
    while (setting < SETTINGS && !str_equal(key, STRV(SETTING_FILE_KEYS)[setting]) &&
           (setting < SETTING_MEMORY ||
            !str_equal(key, STRV("Memory", "CPUs", "Tasks", "Disk")[setting - SETTING_MEMORY])))
        setting++;
    return setting;
}

guint64 setting_default(Setting setting) {
    switch (setting) {
    case SETTING_AUTO_STOP:
        return DEFAULT_AUTO_STOP;
    case SETTING_AUTO_ARCHIVE:
        return DEFAULT_AUTO_ARCHIVE;
    case SETTING_MEMORY:
        return (guint64)sysconf(_SC_PHYS_PAGES) / 2 * (guint64)sysconf(_SC_PAGESIZE);
    case SETTING_TASKS:
        return DEFAULT_TASKS;
    default:
        return QUANTITY_NONE;
    }
}

guint64 setting_default_in(Setting setting, Isolation isolation) {
    guint64 usual = setting_default(setting);
    return setting == SETTING_MEMORY && isolation == ISOLATION_VM ? MIN(usual, DEFAULT_VM_MEMORY_MOST) : usual;
}

static bool cpus_parse(const char *text, guint64 *percent) {
    char *end = NULL;
    double value = g_ascii_isdigit(*text) || *text == '.' ? g_ascii_strtod(text, &end) : 0;
    value *= str_equal(end, "%") ? 1 : str_equal(end, "") ? 100 : 0;
    if (value < 1 || value > CPU_PERCENT_LIMIT)
        return false;
    *percent = (guint64)(value * 2 + 1) / 2;
    return true;
}

bool setting_parse(Setting setting, const char *text, guint64 *value, GError **error) {
    g_autofree char *shown = text_quote(text);
    if (setting < SETTING_MEMORY)
        return timespan_parse(text, value, error);
    *value = QUANTITY_NONE;
    if (g_strv_contains(UNLIMITED, text))
        return true;
    if (setting == SETTING_CPUS) {
        if (!cpus_parse(text, value))
            return error_set(error, ERROR_INVALID,
                             "%s is not a number of CPUs: write it like 2, 0.5, 150%% or unlimited", shown);
        return true;
    }
    if (setting == SETTING_TASKS) {
        if (!text_to_number(text, TASKS_LIMIT, value) || *value <= 0)
            return error_set(error, ERROR_INVALID, "%s is not a number of tasks: write one from 1 to %d, or unlimited",
                             shown, TASKS_LIMIT);
        return true;
    }
    guint64 minimum = setting == SETTING_MEMORY ? MEMORY_MINIMUM : DISK_MINIMUM;
    if (!size_parse(text, value, error))
        return false;
    if (*value < minimum)
        return error_set(error, ERROR_INVALID, "%s is less than %uM; a size needs a unit, as in 4G", shown,
                         (unsigned)(minimum >> 20));
    return true;
}

char *setting_format(Setting setting, guint64 value) {
    if (setting < SETTING_MEMORY)
        return timespan_format(value);
    if (value == QUANTITY_NONE || setting == SETTING_MEMORY || setting == SETTING_DISK)
        return size_format(value);
    return g_strdup_printf("%.7g", (double)value / (setting == SETTING_CPUS ? 100 : 1));
}

GVariant *settings_parse(GVariant *base, GVariant *options, GError **error) {
    g_auto(GVariantDict) settings = G_VARIANT_DICT_INIT(base);
    for (Setting setting = 0; setting < SETTINGS; setting++) {
        const char *text = dict_string(options, SETTING_NAMES[setting]);
        guint64 value = 0;
        if (text && !setting_parse(setting, text, &value, error)) {
            g_prefix_error(error, "--%s: ", SETTING_NAMES[setting]);
            return NULL;
        }
        if (text)
            g_variant_dict_insert_value(&settings, SETTING_NAMES[setting], value_number(value));
    }
    return g_variant_ref_sink(g_variant_dict_end(&settings));
}

bool volume_use_parse(const char *text, const char *home, VolumeUse *use, GError **error) {
    g_autofree char *shown = text_quote(text);
    use->read_only = g_str_has_suffix(text, ":ro");
    use->keeps_owners = g_str_has_suffix(text, ":owners");
    bool has_mode = use->read_only || use->keeps_owners || g_str_has_suffix(text, ":rw");
    g_autofree char *bare = g_strndup(text, has_mode ? (size_t)(strrchr(text, ':') - text) : strlen(text));
    g_auto(GStrv) parts = g_strsplit(bare, ":", 2);
    const char *given = parts[0] && parts[1] ? parts[1] : "";
    g_autofree char *full =
        home && g_str_has_prefix(given, "~/") ? g_strconcat(home, given + 1, NULL) : g_strdup(given);
    g_autofree char *path = full[0] == '/' ? g_canonicalize_filename(full, "/") : NULL;
    if (!path_is_clean(path))
        return error_set(error, ERROR_INVALID,
                         "%s does not place a volume: write VOLUME:/absolute/path, and :ro for read-only", shown);
    if (g_strv_contains(STRV("/", "/etc", "/usr"), path) || path_within_any(path, LAYOUT_KERNEL) ||
        (home && path_within(home, path)))
        return error_set(error, ERROR_INVALID, "%s would cover a part of the sandbox itself: choose another path",
                         shown);
    g_strlcpy(use->name, parts[0], sizeof use->name);
    g_strlcpy(use->path, path, sizeof use->path);
    return name_check("volume", parts[0], error);
}

char *volume_use_format(const VolumeUse *use) {
    return g_strconcat(use->name, ":", use->path, use->read_only ? ":ro" : use->keeps_owners ? ":owners" : ":rw", NULL);
}
