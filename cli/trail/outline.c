#include "cli/trail/outline.h"

#include "common/base/text.h"

/* If one parent runs a file more often than the first of these, only so many runs are listed. */
#define REPEATS_LIMIT 10
#define REPEATS_LISTED 3
/* A shell command may be that many times longer than another line. */
#define SCRIPT_FACTOR 4

typedef struct {
    unsigned total;
    unsigned listed;
    unsigned rest; /* the place of the row for the others, from 1 */
} Repeats;

/* Whether the row can stand for b too. */
static bool row_takes(const Row *row, const Program *b) {
    const Program *a = row->program;
    return !row->is_rest && a->file == b->file && a->line == b->line && a->span.status == b->span.status &&
           a->span.running == b->span.running && !program_is_probe(a) && !a->children.first && !b->children.first;
}

static unsigned repeat_hash(const void *program) {
    return g_direct_hash(((const Program *)program)->name);
}

/* BusyBox is one file with many names. */
static gboolean repeat_equal(const void *a, const void *b) {
    const Program *first = a;
    const Program *second = b;
    return first->file == second->file && first->name == second->name;
}

static GHashTable *repeats_count(GPtrArray *siblings) {
    GHashTable *files = g_hash_table_new_full(repeat_hash, repeat_equal, NULL, g_free);
    for (unsigned i = 0; i < siblings->len; i++) {
        const Program *program = siblings->pdata[i];
        if (!g_hash_table_contains(files, program))
            g_hash_table_insert(files, (void *)program, g_new0(Repeats, 1));
        ((Repeats *)g_hash_table_lookup(files, program))->total += !program->is_asked;
    }
    return files;
}

static void rest_add(GArray *rows, Repeats *repeats, const Row *row) {
    if (repeats->rest == 0) {
        g_array_append_vals(rows, &(Row){row->program, row->depth, row->count, true, row->program->beneath}, 1);
        repeats->rest = rows->len;
        return;
    }
    Row *rest = &g_array_index(rows, Row, repeats->rest - 1);
    rest->count += row->count;
    rest->beneath += row->program->beneath;
}

static void row_fold(GArray *rows, GHashTable *files, const Row *row) {
    const Program *program = row->program;
    Repeats *repeats = g_hash_table_lookup(files, program);
    if (rows->len > 0 && row_takes(&g_array_index(rows, Row, rows->len - 1), program))
        g_array_index(rows, Row, rows->len - 1).count += row->count;
    else if (repeats->total <= REPEATS_LIMIT || program->troubled || program->is_asked ||
             repeats->listed++ < REPEATS_LISTED)
        g_array_append_vals(rows, row, 1);
    else
        rest_add(rows, repeats, row);
}

/* The stack has the next row at its end. */
static void siblings_push(const Outline *outline, GArray *stack, GPtrArray *siblings, unsigned depth) {
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(Row));
    g_autoptr(GHashTable) files = outline->lists_all ? NULL : repeats_count(siblings);
    for (unsigned i = 0; i < siblings->len; i++) {
        const Program *program = siblings->pdata[i];
        Row row = {program, depth, program->count};
        if (files)
            row_fold(rows, files, &row);
        else
            g_array_append_val(rows, row);
    }
    for (unsigned i = rows->len; i-- > 0;)
        g_array_append_val(stack, g_array_index(rows, Row, i));
}

/* Codex runs its own file again, which does nothing but become a wrapping. Then that; otherwise the program itself. */
static const Program *launcher_skip(const Program *program) {
    const Program *child = program->children.first;
    bool only_launches = program->parent && program->parent->file == program->file && child && !child->next &&
                         child->replaces && invocation_is_launcher(program->line);
    return only_launches && program_unwrap(child) != child ? child : program;
}

static void children_add(const Outline *outline, GPtrArray *children, const Program *parent, const Program *except) {
    for (Program *child = parent->children.first; child; child = child->next)
        if (child != except && (!outline->includes || outline->includes(child, outline->data)))
            g_ptr_array_add(children, child);
}

/* A wrapping and the shell that took its place share a row, which has the children of both. */
static void children_list(const Outline *outline, GPtrArray *children, const Program *program) {
    const Program *outer = outline->lists_all ? program : launcher_skip(program);
    const Program *inner = outline->lists_all ? program : program_unwrap(outer);
    children_add(outline, children, outer, inner);
    if (inner != outer)
        children_add(outline, children, inner, NULL);
}

void outline_walk(const Outline *outline, GPtrArray *roots) {
    g_autoptr(GArray) stack = g_array_new(false, false, sizeof(Row));
    g_autoptr(GPtrArray) children = g_ptr_array_new();
    siblings_push(outline, stack, roots, 0);
    while (stack->len > 0) {
        Row row = g_array_index(stack, Row, stack->len - 1);
        g_array_set_size(stack, stack->len - 1);
        if (!outline->visit(&row, outline->data))
            return;
        g_ptr_array_set_size(children, 0);
        if (!row.is_rest)
            children_list(outline, children, row.program);
        if (children->len > 0)
            siblings_push(outline, stack, children, row.depth + 1);
    }
}

/* What we add comes first, where no argument can pass for it: a line begins with a quote, or with a plain word. */
char *row_show(const Row *row, long length) {
    const Program *program = length == 0 || row->is_rest ? row->program : launcher_skip(row->program);
    GString *text = g_string_new(NULL);
    if (row->is_rest) {
        g_autofree char *beneath = text_count(row->beneath, "program");
        g_string_printf(text, "(%" G_GUINT64_FORMAT " more of %s", row->count, program->name);
        if (row->beneath > 0)
            g_string_append_printf(text, ", which ran %s", beneath);
        return g_string_free(g_string_append_c(text, ')'), false);
    }
    if (row->count > 1)
        g_string_append_printf(text, "(%" G_GUINT64_FORMAT " times) ", row->count);
    if (!program->fits)
        g_string_append_printf(text, "[%s] ", program->file);
    if (program_is_probe(program))
        g_string_append(text, "(part of the wrapping) ");
    if (length == 0)
        return g_string_free(g_string_append(text, program->line), false);
    bool is_wrapped = program->wrapping == WRAPPING_EVAL || program_unwrap(program) != program;
    g_autofree char *script = is_wrapped ? program_script(program) : NULL;
    bool was_asked = script || (program->wrapping == WRAPPING_NONE && program->kind == KIND_SHELL_COMMAND);
    g_autofree char *shortened =
        line_shorten(script ? script : program->line, was_asked ? SCRIPT_FACTOR * length : length);
    g_string_append_printf(text, "%s%s", script ? "(wrapped) " : "", shortened);
    return g_string_free(text, false);
}
