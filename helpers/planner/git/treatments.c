#include "helpers/planner/git/treatments.h"

#include <fnmatch.h>

#define LIST_PATH DATA_FOLDER "/git-settings"
#define LIST_LIMIT 65536

static const char *const HEADINGS[TREAT_UNKNOWN] = {
    [TREAT_INCLUDE] = "[include]", [TREAT_DROP] = "[drop]",       [TREAT_TELL] = "[tell]",
    [TREAT_SIGNING] = "[signing]", [TREAT_SIGNER] = "[signer]",   [TREAT_REWRITE] = "[rewrite]",
    [TREAT_FILE] = "[file]",       [TREAT_FOLDER] = "[folder]",   [TREAT_FILTER] = "[filter]",
    [TREAT_DRIVER] = "[driver]",   [TREAT_PROGRAM] = "[program]", [TREAT_CONVENIENCE] = "[convenience]",
    [TREAT_PLAIN] = "[plain]",
};

typedef struct {
    char *pattern;
    Treatment treatment;
} Line;

static GArray *lines;

static Treatment heading_parse(const char *text) {
    Treatment treatment = 0;
    while (treatment < TREAT_UNKNOWN && !str_equal(text, HEADINGS[treatment]))
        treatment++;
    return treatment;
}

bool treatments_load(GError **error) {
    if (lines)
        return true;
    g_autoptr(GString) text = file_read(AT_FDCWD, LIST_PATH, LIST_LIMIT);
    if (!text)
        return error_errno(error, "cannot read " LIST_PATH);
    g_auto(GStrv) all = g_strsplit(text->str, "\n", -1);
    Treatment treatment = TREAT_UNKNOWN;
    lines = g_array_new(false, false, sizeof(Line));
    for (char **each = all; *each; each++) {
        if (**each == '[')
            treatment = heading_parse(*each);
        else if (**each != '\0' && **each != '#')
            g_array_append_vals(lines, &(Line){g_strdup(*each), treatment}, 1);
    }
    return true;
}

Treatment treatment_of(const char *key) {
    for (unsigned i = 0; i < lines->len; i++) {
        const Line *line = &g_array_index(lines, Line, i);
        if (fnmatch(line->pattern, key, 0) == 0)
            return line->treatment;
    }
    return TREAT_UNKNOWN;
}
