/* Gradle's part of @maven. People choose its mirrors in init scripts, which are programs and can't be filtered: the
 * sandbox gets one whole if nothing in it hints at a login. */
#include "helpers/planner/registry.h"

#include "common/base/ini.h"
#include "common/base/path.h"
#include "common/system/credentials.h"

#define SCRIPTS "{init.gradle{,.kts},init.d/*.gradle{,.kts}}"
#define LOGIN_WORDS "credential|passw|passphrase|secret|token|auth|key|login"
/* A quoted address, on a line that is no comment. */
#define ADDRESS "^[ \\t]*(//|\\*|/\\*).*(*SKIP)(*F)|[\"']\\K(https?://[^\"'\\s$]+)(?=[\"'])"
/* One of Gradle's own settings. Those below org.gradle.project are the user's, and often passwords. */
#define OWN_PROPERTY "^\\s*org\\.gradle\\.(?!project\\.)[\\w.-]+\\s*[=:].*(?<!\\\\)$"

static GStrv lines_read(Planner *planner, const char *path) {
    g_autofree char *real = planner_resolve_settings(planner, path);
    return real ? ini_read_lines(real, NULL) : NULL;
}

static bool text_hints_at_login(const char *text) {
    return text_has_credential(text) || g_regex_match_simple(LOGIN_WORDS, text, G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

static GPtrArray *addresses_find(const char *script) {
    g_autoptr(GRegex) address = g_regex_new(ADDRESS, G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    GPtrArray *found = list_new();
    for (g_regex_match(address, script, 0, &match); g_match_info_matches(match); g_match_info_next(match, NULL))
        g_ptr_array_add(found, g_match_info_fetch(match, 0));
    return found;
}

/* Returns whether it names a repository. */
static bool script_give(Planner *planner, const char *path, const char *inside) {
    g_auto(GStrv) lines = lines_read(planner, path);
    if (!lines)
        return false;
    g_autofree char *script = g_strjoinv("\n", lines);
    g_autoptr(GPtrArray) urls = addresses_find(script);
    bool has_login = text_hints_at_login(script);
    for (const char *const *url = list_strv(urls); *url; url++) {
        g_autofree char *plain = registry_allow(planner, *url);
        has_login = has_login || !str_equal(plain, *url);
    }
    if (has_login)
        planner_notice(planner, "Gradle runs without %s inside, since that may hold a login", path);
    else
        planner_add_home_file(planner, inside, script);
    return urls->len > 0;
}

static void properties_give(Planner *planner, const char *folder, const char *inside) {
    g_autofree char *path = g_build_filename(folder, "gradle.properties", NULL);
    g_autofree char *moved = path_rebase(path, folder, inside);
    g_auto(GStrv) lines = lines_read(planner, path);
    g_autoptr(GString) kept = g_string_new(NULL);
    for (char **line = lines; line && *line; line++)
        if (g_regex_match_simple(OWN_PROPERTY, *line, G_REGEX_RAW, 0) && !text_hints_at_login(*line))
            g_string_append_printf(kept, "%s\n", *line);
    if (kept->len > 0)
        planner_add_home_file(planner, moved, kept->str);
}

bool registry_add_gradle(Planner *planner) {
    g_autofree char *spelled = planner_user_path(planner, "GRADLE_USER_HOME", ".gradle", NULL);
    g_autofree char *folder = g_canonicalize_filename(spelled, "/");
    g_autofree char *inside = g_build_filename(planner->home, ".gradle", NULL);
    g_autofree char *program = registry_find_program(planner, "gradle");
    g_autoptr(GPtrArray) scripts = list_new();
    bool has_repositories = false;
    paths_glob(scripts, folder, SCRIPTS);
    for (const char *const *script = list_strv(scripts); *script; script++) {
        g_autofree char *moved = path_rebase(*script, folder, inside);
        has_repositories |= script_give(planner, *script, moved);
    }
    properties_give(planner, folder, inside);
    return !has_repositories && (program || access(folder, F_OK) == 0);
}
