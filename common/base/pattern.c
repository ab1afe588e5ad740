#include "common/base/pattern.h"

#include <fnmatch.h>

#define PATTERNS_LIMIT 10000
#define WILDCARDS "*?[\\"

static void pattern_free(void *data) {
    Pattern *pattern = data;
    g_strfreev(pattern->parts);
    g_free(pattern);
}

GPtrArray *patterns_new(void) {
    return g_ptr_array_new_with_free_func(pattern_free);
}

static char text_last(const char *text) {
    return text[MAX(strlen(text), 1) - 1];
}

static char literal_fold(char c) {
    if (strchr("*?[]\\", c) || !g_ascii_isprint(c))
        return '\0';
    return g_ascii_tolower(c);
}

void patterns_add(GPtrArray *patterns, const char *line, const char *label) {
    Pattern pattern = {.negated = line[0] == '!', .label = label};
    g_autofree char *text = g_strndup(line + pattern.negated, strcspn(line + pattern.negated, "\r\n"));
    size_t length = strlen(text);
    while (length > 0 && text[length - 1] == ' ' && (length == 1 || text[length - 2] != '\\'))
        length--;
    pattern.folder_only = length > 0 && text[length - 1] == '/';
    text[length - pattern.folder_only] = '\0';
    if (line[0] == '#' || !text[text[0] == '/'] || patterns->len >= PATTERNS_LIMIT)
        return;
    pattern.anchored = strchr(text, '/') != NULL;
    /* At the end, ** stands for what is inside, and not for the folder itself. */
    g_autofree char *whole = g_strconcat(text + (text[0] == '/'), g_str_has_suffix(text, "/**") ? "/*" : "", NULL);
    pattern.parts = g_strsplit(whole, "/", -1);
    pattern.last = pattern.parts[g_strv_length(pattern.parts) - 1];
    for (char **part = pattern.parts; *part && !pattern.literal; part++)
        pattern.literal = strpbrk(*part, WILDCARDS) ? NULL : *part;
    pattern.initial = literal_fold(pattern.last[0]);
    pattern.final = literal_fold(text_last(pattern.last));
    g_ptr_array_add(patterns, g_memdup2(&pattern, sizeof pattern));
}

void patterns_add_text(GPtrArray *patterns, const char *text) {
    g_auto(GStrv) lines = g_strsplit(text + (g_str_has_prefix(text, "\xef\xbb\xbf") ? 3 : 0), "\n", -1);
    for (char **line = lines; *line; line++)
        patterns_add(patterns, *line, NULL);
}

static bool name_matches(const char *part, const char *name, bool any_case) {
    if (strpbrk(part, WILDCARDS))
        return fnmatch(part, name, any_case ? FNM_CASEFOLD : 0) == 0;
    return (any_case ? g_ascii_strcasecmp(part, name) : strcmp(part, name)) == 0;
}

/* Only the latest ** is ever tried again, which keeps this quadratic at worst. */
static bool parts_match(char **parts, char **names, bool any_case) {
    char **after_star = NULL;
    char **swallowed = NULL;
    while (*names) {
        if (str_equal(*parts, "**")) {
            after_star = ++parts;
            swallowed = names;
        } else if (*parts && name_matches(*parts, *names, any_case)) {
            parts++;
            names++;
        } else if (after_star) {
            parts = after_star;
            names = ++swallowed;
        } else {
            return false;
        }
    }
    return !*parts;
}

const Pattern *patterns_match(GPtrArray *patterns, const char *path, bool folder, bool any_case) {
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    char initial = g_ascii_tolower(name[0]);
    char final = g_ascii_tolower(text_last(name));
    g_auto(GStrv) names = NULL;
    for (unsigned i = patterns->len; i-- > 0;) {
        const Pattern *pattern = patterns->pdata[i];
        /* A walk asks this of every file, and two letters rule out nearly every pattern. */
        if ((pattern->initial && pattern->initial != initial) || (pattern->final && pattern->final != final))
            continue;
        /* Most of the rest are for whatever lies in a folder of some name. */
        if (pattern->literal && !any_case && !strstr(path, pattern->literal))
            continue;
        if ((pattern->folder_only && !folder) || !name_matches(pattern->last, name, any_case))
            continue;
        names = names || !pattern->anchored ? names : g_strsplit(path, "/", -1);
        if (!pattern->anchored || parts_match(pattern->parts, names, any_case))
            return pattern;
    }
    return NULL;
}
