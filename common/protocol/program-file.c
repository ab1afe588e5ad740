#include "common/protocol/program-file.h"

#include "common/base/text.h"

enum {
    FIELD_KIND,
    FIELD_ID,
    FIELD_TIME,
    FIELD_PARENT,
    FIELD_PROCESS,
    FIELD_FLAGS,
    FIELD_FILE,
    FIELD_CWD,
    FIELD_ARGUMENTS
};

#define CUT_MARK "..."

/* A path keeps its end. It then no longer starts with a slash, so it can't pass for another. */
static char *path_copy(char *to, const char *path, size_t limit) {
    size_t length = strlen(path);
    if (length > limit)
        to = g_stpcpy(to, CUT_MARK);
    return g_stpcpy(to, path + length - MIN(length, limit)) + 1;
}

ProgramStart *program_copy(const ProgramStart *start, size_t limit) {
    size_t size = MIN(start->size, limit);
    size_t paths = MIN(strlen(start->file), limit) + MIN(strlen(start->cwd), limit) + 2 * sizeof CUT_MARK;
    ProgramStart *copy = g_malloc(sizeof *copy + paths + size);
    char *file = (char *)(copy + 1);
    char *cwd = path_copy(file, start->file, limit);
    char *arguments = path_copy(cwd, start->cwd, limit);
    memcpy(arguments, start->arguments, size);
    *copy = *start;
    copy->file = file;
    copy->cwd = cwd;
    copy->arguments = arguments;
    copy->size = size;
    copy->cut = start->cut || size < start->size;
    return copy;
}

char *program_command(const ProgramStart *start) {
    g_autoptr(GPtrArray) words = list_new();
    for (size_t at = 0; at < start->size; at += strnlen(start->arguments + at, start->size - at) + 1)
        g_ptr_array_add(words, g_strndup(start->arguments + at, strnlen(start->arguments + at, start->size - at)));
    g_autofree char *command = text_command(list_strv(words));
    return g_strconcat(command, start->cut ? "... (cut)" : "", NULL);
}

/* A NUL ends one field, and begins the next. */
static void fields_append(GString *lines, const char *text, size_t size) {
    g_string_append_c(lines, '\t');
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '\t' || text[i] == '\n' || text[i] == '\\')
            g_string_append_c(lines, '\\');
        g_string_append_c(lines, text[i] == '\t' ? 't' : text[i] == '\n' ? 'n' : text[i] == '\0' ? '\t' : text[i]);
    }
}

void program_append(GString *lines, const ProgramStart *start) {
    g_string_append_printf(lines,
                           "start\t%" G_GUINT64_FORMAT "\t%" G_GINT64_FORMAT "\t%" G_GUINT64_FORMAT
                           "\t%" G_GUINT64_FORMAT "\t%s%s%s",
                           start->id, start->time, start->parent, start->process, start->replaces ? "r" : "",
                           start->cut ? "c" : "", start->guest ? "g" : "");
    fields_append(lines, start->file, strlen(start->file));
    fields_append(lines, start->cwd, strlen(start->cwd));
    if (start->size > 0)
        fields_append(lines, start->arguments, start->size - (start->arguments[start->size - 1] == '\0'));
    g_string_append_c(lines, '\n');
}

ProgramStart *program_parse(const char *line) {
    g_auto(GStrv) fields = g_str_has_prefix(line, "start\t") ? g_strsplit(line, "\t", -1) : NULL;
    if (!fields || g_strv_length(fields) < FIELD_ARGUMENTS)
        return NULL;
    g_autofree char *file = g_strcompress(fields[FIELD_FILE]);
    g_autofree char *cwd = g_strcompress(fields[FIELD_CWD]);
    g_autoptr(GString) arguments = g_string_new(NULL);
    for (char **field = fields + FIELD_ARGUMENTS; *field; field++) {
        g_autofree char *argument = g_strcompress(*field);
        g_string_append_len(arguments, argument, (gssize)strlen(argument) + 1);
    }
    ProgramStart start = {.id = g_ascii_strtoull(fields[FIELD_ID], NULL, 10),
                          .time = g_ascii_strtoll(fields[FIELD_TIME], NULL, 10),
                          .parent = g_ascii_strtoull(fields[FIELD_PARENT], NULL, 10),
                          .process = g_ascii_strtoull(fields[FIELD_PROCESS], NULL, 10),
                          .replaces = strchr(fields[FIELD_FLAGS], 'r') != NULL,
                          .cut = strchr(fields[FIELD_FLAGS], 'c') != NULL,
                          .guest = strchr(fields[FIELD_FLAGS], 'g') != NULL,
                          .file = file,
                          .cwd = cwd,
                          .arguments = arguments->str,
                          .size = arguments->len};
    return program_copy(&start, G_MAXSIZE);
}
