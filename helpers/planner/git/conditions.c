/* The conditions of includeIf. Git inside evaluates them for itself, since a branch or a remote can change there. The
 * planner needs them too, for the few settings that it acts on. */
#include "common/base/path.h"
#include "common/base/pattern.h"
#include "helpers/planner/git/git.h"

#define HEAD_LIMIT 4096
#define BRANCH_PREFIX "ref: refs/heads/"
#define URL_CONDITION "hasconfig:remote.*.url:"

/* As git matches: a star stays within a part, two cross parts, and a final slash stands for all that is below. */
static bool glob_matches(const char *glob, const char *text, bool any_case) {
    g_autoptr(GPtrArray) patterns = patterns_new();
    g_autofree char *line = g_strconcat("/", glob, g_str_has_suffix(glob, "/") ? "**" : "", NULL);
    patterns_add(patterns, line, NULL);
    return patterns_match(patterns, text, true, any_case) != NULL;
}

/* The folders at the start of an absolute pattern that have no wildcard. */
static char *pattern_fixed_part(const char *pattern) {
    char *fixed = g_strndup(pattern, strcspn(pattern, "*?[\\"));
    *strrchr(fixed, '/') = '\0';
    return fixed;
}

/* A sandbox has a folder only at its real path. */
static char *pattern_resolve(const Planner *planner, const char *pattern) {
    if (pattern[0] != '/')
        return g_strconcat("**/", pattern, NULL);
    g_autofree char *fixed = pattern_fixed_part(pattern);
    g_autofree char *real = *fixed ? planner_resolve(planner, fixed, NULL) : NULL;
    return real ? g_strconcat(real, pattern + strlen(fixed), NULL) : g_strdup(pattern);
}

static bool gitdir_holds(const Planner *planner, const char *given, bool any_case) {
    g_autofree char *own = repository_own_folder(planner);
    g_autofree char *folder = own ? g_steal_pointer(&own) : g_build_filename(planner->workspace, ".git", NULL);
    g_autofree char *pattern = pattern_resolve(planner, given);
    return glob_matches(pattern, folder, any_case);
}

static bool branch_holds(const Planner *planner, const char *pattern) {
    g_autofree char *own = repository_own_folder(planner);
    g_autofree char *path = own ? g_build_filename(own, "HEAD", NULL) : NULL;
    g_autoptr(GString) head = path ? file_read(AT_FDCWD, path, HEAD_LIMIT) : NULL;
    if (!head || !g_str_has_prefix(head->str, BRANCH_PREFIX))
        return false;
    return glob_matches(pattern, g_strchomp(head->str + strlen(BRANCH_PREFIX)), false);
}

static bool remote_holds(const Planner *planner, const char *pattern) {
    g_autoptr(GPtrArray) entries = repository_settings(planner);
    for (unsigned i = 0; i < entries->len; i++) {
        g_auto(GStrv) pair = g_strsplit(entries->pdata[i], "\n", 2);
        if (g_pattern_match_simple("remote.*.url", pair[0]) && glob_matches(pattern, pair[1], false))
            return true;
    }
    return false;
}

static bool condition_is_gitdir(const char *condition) {
    return g_str_has_prefix(condition, "gitdir:") || g_str_has_prefix(condition, "gitdir/i:");
}

bool condition_holds(const Planner *planner, const char *condition) {
    if (condition_is_gitdir(condition))
        return gitdir_holds(planner, strchr(condition, ':') + 1, g_str_has_prefix(condition, "gitdir/i:"));
    if (g_str_has_prefix(condition, "onbranch:"))
        return branch_holds(planner, strchr(condition, ':') + 1);
    return g_str_has_prefix(condition, URL_CONDITION) && remote_holds(planner, condition + strlen(URL_CONDITION));
}

char *condition_for_inside(const Planner *planner, const char *condition) {
    if (!condition_is_gitdir(condition))
        return g_strdup(condition);
    const char *given = strchr(condition, ':') + 1;
    g_autofree char *pattern = pattern_resolve(planner, given);
    g_autofree char *fixed = pattern[0] == '/' ? pattern_fixed_part(pattern) : g_strdup("");
    /* The settings for other projects are none of this sandbox's business. */
    bool near = !*fixed || path_within(fixed, planner->workspace) || path_within(planner->workspace, fixed);
    if (!near && !planner_shows(planner, fixed) && !condition_holds(planner, condition))
        return NULL;
    return g_strdup_printf("%.*s%s", (int)(given - condition), condition, pattern);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by the depth of includes */
const GitSetting *setting_in_force(const Planner *planner, GPtrArray *settings, const char *key) {
    for (unsigned i = settings->len; i-- > 0;) {
        const GitSetting *setting = settings->pdata[i];
        if (str_equal(setting->key, key))
            return setting;
        const GitSetting *inner = setting->included ? setting_in_force(planner, setting->included, key) : NULL;
        if (inner && condition_holds(planner, setting->value))
            return inner;
    }
    return NULL;
}
