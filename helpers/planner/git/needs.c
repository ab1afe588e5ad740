/* What a repository's own files name outside the workspace. A sandbox may have written them, to get another of the
 * user's folders shared, so the user is only told which option would do that. */
#include "common/base/path.h"
#include "common/base/text.h"
#include "helpers/planner/git/git.h"

#define CONFIG_LIMIT ((size_t)1 << 20)
#define ALTERNATES_LIMIT 65536
#define ALTERNATES_DEPTH 5
#define NOTICES_LIMIT 5

/* "[remote "origin"]" gives "remote.origin". */
static char *section_parse(const char *line) {
    g_autofree char *name = g_ascii_strdown(line + 1, (gssize)strcspn(line + 1, " \t]"));
    const char *open = strchr(line, '"');
    const char *close = strrchr(line, '"');
    if (open == close)
        return g_steal_pointer(&name);
    return g_strdup_printf("%s.%.*s", name, (int)(close - open) - 1, open + 1);
}

static char *value_parse(const char *text) {
    GString *value = g_string_new(NULL);
    for (bool quoted = false; *text && (quoted || !strchr("#;", *text)); text++) {
        if (*text == '"') {
            quoted = !quoted;
            continue;
        }
        text += *text == '\\' && text[1];
        g_string_append_c(value, *text);
    }
    return g_strstrip(g_string_free(value, false));
}

/* It reads settings as git writes them, one to a line. */
GPtrArray *repository_settings(const Planner *planner) {
    g_autofree char *path = planner->repository ? g_build_filename(planner->repository, "config", NULL) : NULL;
    g_autoptr(GString) text = path ? file_read(AT_FDCWD, path, CONFIG_LIMIT) : NULL;
    g_auto(GStrv) lines = g_strsplit(text ? text->str : "", "\n", -1);
    g_autofree char *section = NULL;
    GPtrArray *entries = list_new();
    for (char **each = lines; *each; each++) {
        const char *line = g_strstrip(*each);
        if (line[0] == '[') {
            g_free(section);
            section = section_parse(line);
        } else if (section && g_ascii_isalpha(line[0]) && strchr(line, '=')) {
            g_autofree char *name = g_ascii_strdown(line, (gssize)strcspn(line, " \t="));
            g_autofree char *value = value_parse(strchr(line, '=') + 1);
            g_ptr_array_add(entries, g_strconcat(section, ".", name, "\n", value, NULL));
        }
    }
    return entries;
}

/* The real path, if it exists and isn't inside. */
static char *path_lacking(const Planner *planner, const char *value, const char *base) {
    g_autofree char *expanded = git_path_expand(planner, value);
    g_autofree char *path = g_canonicalize_filename(expanded, base);
    g_autofree char *real = realpath(path, NULL);
    if (!real || planner_shows(planner, real) || path_within(real, "/dev"))
        return NULL;
    return g_steal_pointer(&real);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by ALTERNATES_DEPTH */
static void alternates_check(Planner *planner, const char *objects, unsigned depth) {
    g_autofree char *path = g_build_filename(objects, "info/alternates", NULL);
    g_autoptr(GString) text = depth < ALTERNATES_DEPTH ? file_read(AT_FDCWD, path, ALTERNATES_LIMIT) : NULL;
    g_auto(GStrv) lines = g_strsplit(text ? text->str : "", "\n", -1);
    for (unsigned i = 0; lines[i] && i < NOTICES_LIMIT; i++) {
        g_autofree char *other = g_canonicalize_filename(lines[i], objects);
        g_autofree char *packs = g_build_filename(other, "pack", NULL);
        /* Only what is a folder of objects, so that no notice quotes another file through a link. */
        if (!*lines[i] || !g_file_test(packs, G_FILE_TEST_IS_DIR))
            continue;
        g_autofree char *lacking = path_lacking(planner, other, "/");
        g_autofree char *option = lacking ? text_command(STRV("--read-only", lacking)) : NULL;
        if (lacking)
            planner_notice(planner,
                           "git won't work inside without the objects that the repository borrows: if you trust "
                           "the sandbox with them, add %s",
                           option);
        alternates_check(planner, other, depth + 1);
    }
}

static bool key_names_remote(const char *key) {
    return g_pattern_match_simple("remote.*.url", key) || g_pattern_match_simple("remote.*.pushurl", key);
}

static void setting_check(Planner *planner, const char *key, const char *value) {
    Treatment treatment = treatment_of(key);
    bool remote = key_names_remote(key);
    if (!remote && treatment != TREAT_FILE && treatment != TREAT_FOLDER && treatment != TREAT_INCLUDE)
        return;
    if (remote && g_str_has_prefix(value, "file://"))
        value += strlen("file://");
    g_autofree char *lacking =
        path_lacking(planner, value, treatment == TREAT_INCLUDE ? planner->repository : planner->top);
    if (!lacking)
        return;
    g_autofree char *option = text_command(STRV("--read-only", lacking));
    planner_notice(planner, "git inside cannot reach the repository's %s: if you trust the sandbox with it, add %s%s",
                   key, option, remote ? ", or --read-write to push" : "");
}

void repository_check_needs(Planner *planner) {
    if (!planner->repository)
        return;
    unsigned limit = planner->notices->len + NOTICES_LIMIT;
    g_autofree char *objects = g_build_filename(planner->repository, "objects", NULL);
    g_autoptr(GPtrArray) entries = repository_settings(planner);
    alternates_check(planner, objects, 0);
    for (unsigned i = 0; i < entries->len && planner->notices->len < limit; i++) {
        g_auto(GStrv) pair = g_strsplit(entries->pdata[i], "\n", 2);
        setting_check(planner, pair[0], pair[1]);
    }
}
