#include "cli/image/dockerfile.h"

#include "common/base/text.h"
#include "common/protocol/image.h"

#include <sys/utsname.h>

#define VARIABLE "\\$(?|(\\w+)|\\{(\\w+)(?::?([-+])((?:[^{}]|\\{[^{}]*\\})*))?\\})"
#define HERE_DOCUMENT "(?<!<)<<-?[\"']?([A-Za-z_]\\w*)"
#define VALUE_LIMIT 4096

typedef struct {
    const char *const *build_args;
    GStrv variables; /* of the ARG lines so far */
    GPtrArray *stages;
    GPtrArray *bases;
    GPtrArray *endings; /* of the here-documents that follow */
} Scan;

static char *variables_expand(const char *text, GStrv variables);

static gboolean variable_append(const GMatchInfo *match, GString *result, void *variables) {
    g_autofree char *name = g_match_info_fetch(match, 1);
    g_autofree char *sign = g_match_info_fetch(match, 2);
    g_autofree char *word = g_match_info_fetch(match, 3);
    const char *value = g_environ_getenv(variables, name);
    bool is_set = value && *value;
    g_autofree char *other = str_equal(sign, is_set ? "+" : "-") ? variables_expand(word, variables) : NULL;
    g_string_append(result, other ? other : is_set ? value : "");
    return result->len > VALUE_LIMIT;
}

static char *variables_expand(const char *text, GStrv variables) {
    g_autoptr(GRegex) variable = g_regex_new(VARIABLE, G_REGEX_RAW, 0, NULL);
    char *expanded = g_regex_replace_eval(variable, text, -1, 0, 0, variable_append, variables, NULL);
    return expanded ? expanded : g_strdup(text);
}

static GStrv platform_variables(void) {
    struct utsname system = {0};
    uname(&system);
    const char *arch = str_equal(system.machine, "x86_64")    ? "amd64"
                       : str_equal(system.machine, "aarch64") ? "arm64"
                                                              : system.machine;
    g_autoptr(GStrvBuilder) variables = g_strv_builder_new();
    for (const char *const *side = STRV("BUILD", "TARGET"); *side; side++) {
        g_autofree char *text =
            g_strdup_printf("%sOS=linux %sARCH=%s %sPLATFORM=linux/%s", *side, *side, arch, *side, arch);
        g_auto(GStrv) words = g_strsplit(text, " ", -1);
        g_strv_builder_addv(variables, (const char **)words);
    }
    return g_strv_builder_end(variables);
}

static void argument_read(Scan *scan, const char *word) {
    g_auto(GStrv) parts = g_strsplit(word, "=", 2);
    if (!parts[0] || !*parts[0])
        return;
    const char *given = g_environ_getenv((char **)scan->build_args, parts[0]);
    g_autofree char *value = given ? g_strdup(given) : parts[1] ? variables_expand(parts[1], scan->variables) : NULL;
    /* An ARG within a stage doesn't change what a later FROM sees. */
    if (value)
        scan->variables = g_environ_setenv(scan->variables, parts[0], value, scan->stages->len == 0);
}

static void base_add(Scan *scan, const char *written) {
    g_autofree char *reference = variables_expand(written, scan->variables);
    g_autofree char *lower = g_ascii_strdown(reference, -1);
    bool is_stage = (*lower && list_has(scan->stages, lower)) || text_to_number(reference, G_MAXINT, &(guint64){0});
    if (!is_stage && !str_equal(reference, "scratch") && scan->bases->len <= IMAGE_LAYERS_LIMIT)
        dicts_add(scan->bases, dict_new("written", value_bytes(written), "reference", value_bytes(reference), NULL));
}

/* --from=IMAGE, and --mount=...,from=IMAGE */
static void option_read(Scan *scan, const char *word) {
    const char *value = g_str_has_prefix(word, "--mount=") ? word + strlen("--mount=") : word + strlen("--");
    g_auto(GStrv) fields = g_strsplit(value, ",", -1);
    for (char **field = fields; *field; field++)
        if (g_str_has_prefix(*field, "from="))
            base_add(scan, *field + strlen("from="));
}

static void endings_add(Scan *scan, const char *line) {
    g_autoptr(GRegex) start = g_regex_new(HERE_DOCUMENT, G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(start, line, 0, &match); g_match_info_matches(match); g_match_info_next(match, NULL))
        g_ptr_array_add(scan->endings, g_match_info_fetch(match, 1));
}

/* False at the first stage after target. */
static bool instruction_read(Scan *scan, const char *line, const char *target) {
    g_auto(GStrv) words = NULL;
    if (!g_shell_parse_argv(line, NULL, &words, NULL))
        words = g_regex_split_simple("\\s+", line, G_REGEX_RAW, 0);
    if (!words[0])
        return true;
    g_autofree char *keyword = g_ascii_strup(words[0], -1);
    char **word = words + 1;
    if (str_equal(keyword, "FROM") && target && list_has(scan->stages, target))
        return false;
    for (; *word && g_str_has_prefix(*word, "--"); word++)
        option_read(scan, *word);
    if (str_equal(keyword, "FROM") && *word) {
        base_add(scan, *word);
        g_ptr_array_add(scan->stages, g_ascii_strdown(g_strv_length(word) == 3 ? word[2] : "", -1));
    }
    for (; str_equal(keyword, "ARG") && *word; word++)
        argument_read(scan, *word);
    if (g_strv_contains(STRV("RUN", "COPY", "ADD"), keyword))
        endings_add(scan, line);
    return true;
}

GPtrArray *dockerfile_list_bases(const char *text, const char *const *build_args, const char *target) {
    g_autoptr(GPtrArray) stages = list_new();
    g_autoptr(GPtrArray) endings = list_new();
    Scan scan = {build_args, platform_variables(), stages, dicts_new(), endings};
    g_autofree char *last = target ? g_ascii_strdown(target, -1) : NULL;
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    g_autoptr(GString) joined = g_string_new(NULL);
    bool goes_on = true;
    for (char **line = lines; *line && goes_on; line++) {
        const char *start = g_strchomp(*line) + strspn(*line, " \t");
        if (endings->len > 0) {
            if (str_equal(start, endings->pdata[0]))
                g_ptr_array_remove_index(endings, 0);
        } else if (*start && *start != '#') {
            g_string_append(joined, joined->len > 0 ? *line : start);
            bool continued = g_str_has_suffix(start, "\\");
            goes_on = continued || instruction_read(&scan, joined->str, last);
            g_string_truncate(joined, continued ? joined->len - 1 : 0);
        }
    }
    g_strfreev(scan.variables);
    return scan.bases;
}
