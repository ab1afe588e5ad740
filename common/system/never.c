#include "common/system/never.h"

#include "common/base/path.h"
#include "common/protocol/layout.h"

#include <fnmatch.h>
#include <glob.h>

static char *pattern_quote(const char *path) {
    GString *pattern = g_string_new(NULL);
    for (; *path; path++)
        g_string_append_printf(pattern, "%s%c", strchr("*?[\\", *path) ? "\\" : "", *path);
    return g_string_free(pattern, false);
}

static void never_add(GPtrArray *never, const char *pattern, const char *real, const char *origin) {
    dicts_add(never,
              dict_new("pattern", value_bytes(pattern), "real", value_bytes(real), "origin", value_text(origin), NULL));
}

GPtrArray *never_expand(GVariant *policy, const char *home) {
    g_autoptr(GPtrArray) entries = dict_children(policy, "never-share");
    g_autofree char *quoted_home = pattern_quote(home);
    GPtrArray *never = dicts_new();
    for (unsigned i = 0; i < entries->len; i++) {
        const char *value = dict_string(entries->pdata[i], "value");
        const char *origin = dict_string(entries->pdata[i], "origin");
        g_autofree char *pattern = value[0] == '~' ? g_strconcat(quoted_home, value + 1, NULL) : g_strdup(value);
        glob_t found = {0};
        never_add(never, pattern, NULL, origin);
        for (size_t j = 0, any = glob(pattern, GLOB_PERIOD, NULL, &found) == 0; any && j < found.gl_pathc; j++) {
            g_autofree char *real = path_is_clean(found.gl_pathv[j]) ? realpath(found.gl_pathv[j], NULL) : NULL;
            g_autofree char *quoted = real ? pattern_quote(real) : NULL;
            if (real)
                never_add(never, quoted, real, origin);
        }
        globfree(&found);
    }
    return never;
}

/* Whether they agree for as far as the shorter goes. *inside says that it is not the path. */
static bool pattern_overlaps(const char *pattern, const char *path, bool *inside) {
    g_auto(GStrv) patterns = g_strsplit(pattern + 1, "/", -1);
    g_auto(GStrv) names = g_strsplit(path + 1, "/", -1);
    size_t i = 0;
    for (; patterns[i] && names[i]; i++)
        if (fnmatch(patterns[i], names[i], 0) != 0)
            return false;
    *inside = !patterns[i];
    return true;
}

const char *never_find(GPtrArray *never, const char *path) {
    bool inside = false;
    for (unsigned i = 0; i < never->len; i++)
        if (pattern_overlaps(dict_string(never->pdata[i], "pattern"), path, &inside) && inside)
            return dict_string(never->pdata[i], "origin");
    return NULL;
}

bool never_check(GPtrArray *never, const char *path, GError **error) {
    bool inside = false;
    for (unsigned i = 0; i < never->len; i++) {
        const char *pattern = dict_string(never->pdata[i], "pattern");
        if (pattern_overlaps(pattern, path, &inside))
            return error_set(error, ERROR_DENIED, "the administrator's policy never shares %s (%s)%s", pattern,
                             dict_string(never->pdata[i], "origin"), inside ? "" : ", which would lie in it");
    }
    return true;
}

GPtrArray *never_to_hide(GPtrArray *never) {
    GPtrArray *paths = list_new();
    for (unsigned i = 0; i < never->len; i++) {
        const char *real = dict_string(never->pdata[i], "real");
        if (real && (path_within_any(real, LAYOUT_SYSTEM) || path_within(real, "/etc")) &&
            !g_strv_contains(STRV("/usr", "/etc"), real))
            list_add_unique(paths, real);
    }
    return paths;
}
