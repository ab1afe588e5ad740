#include "cli/verbs/running.h"

#include "cli/trail/outline.h"
#include "common/protocol/layout.h"

#define LINE_LENGTH 100
#define SUMMARY_LENGTH 48

/* Leaves out sandboxd's helper where it is a command's first program, which code inside can't bring about. */
static GPtrArray *programs_unpack(GPtrArray *described) {
    GPtrArray *programs = g_ptr_array_new_with_free_func(g_free);
    for (unsigned i = 0; i < described->len; i++) {
        GVariant *item = described->pdata[i];
        Program read = {dict_number(item, "id"), 1, .file = dict_string(item, "program"),
                        .line = dict_string(item, "command")};
        if (!read.file || !read.line || (dict_number(item, "parent") == 0 && str_equal(read.file, FILES_INSIDE)))
            continue;
        program_classify(&read);
        for (unsigned j = 0; j < programs->len; j++)
            if (((Program *)programs->pdata[j])->id == dict_number(item, "parent"))
                read.parent = programs->pdata[j];
        Program *program = g_memdup2(&read, sizeof read);
        if (program->parent)
            siblings_add(&program->parent->children, program);
        g_ptr_array_add(programs, program);
    }
    return programs;
}

static bool line_add(const Row *row, void *lines) {
    g_autofree char *text = row_show(row, LINE_LENGTH);
    g_ptr_array_add(lines, g_strdup_printf("%*s%s", 2 * (int)row->depth, "", text));
    return true;
}

GPtrArray *running_list(GVariant *sandbox) {
    g_autoptr(GPtrArray) described = dict_children(sandbox, "programs");
    g_autoptr(GPtrArray) programs = programs_unpack(described);
    g_autoptr(GPtrArray) roots = g_ptr_array_new();
    GPtrArray *lines = list_new();
    for (unsigned i = 0; i < programs->len; i++)
        if (!((Program *)programs->pdata[i])->parent)
            g_ptr_array_add(roots, programs->pdata[i]);
    outline_walk(&(Outline){true, .visit = line_add, .data = lines}, roots);
    guint64 count = dict_number(sandbox, "program-count");
    if (count > described->len)
        g_ptr_array_add(lines, g_strdup_printf("(%" G_GUINT64_FORMAT " more)", count - described->len));
    return lines;
}

char *running_summarize(GVariant *sandbox) {
    if (str_equal(dict_string(sandbox, "audit-programs"), "none"))
        return g_strdup("?");
    g_autoptr(GPtrArray) described = dict_children(sandbox, "programs");
    g_autoptr(GPtrArray) programs = programs_unpack(described);
    g_autoptr(GString) text = g_string_new(NULL);
    for (unsigned i = programs->len; i-- > 0;) {
        const Program *program = programs->pdata[i];
        g_autofree char *shown = row_show(&(Row){program, .count = 1}, LINE_LENGTH);
        if (!program->children.first)
            g_string_append_printf(text, "%s%s", text->len > 0 ? "; " : "", shown);
    }
    if (g_utf8_strlen(text->str, -1) <= SUMMARY_LENGTH)
        return g_strdup(text->len > 0 ? text->str : "-");
    g_autofree char *start = g_utf8_substring(text->str, 0, SUMMARY_LENGTH);
    return g_strconcat(start, "...", NULL);
}
