#include "service/audit/running.h"

#define RUNNING_LIMIT 4096
/* A connection is reported after its program may have ended. */
#define ENDED_LIMIT 256
#define TEXT_LIMIT 256

#define MARK(id) GUINT_TO_POINTER((guint32)(id))

static void program_free(Program *program) {
    g_free(program->start);
    g_free(program);
}

void program_table_init(ProgramTable *table) {
    *table = (ProgramTable){g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)program_free)};
}

void program_table_clear(ProgramTable *table) {
    g_hash_table_unref(table->by_mark);
}

Program *program_table_find(const ProgramTable *table, guint64 id) {
    return g_hash_table_lookup(table->by_mark, MARK(id));
}

static void program_inherit(Program *program, const Program *parent) {
    program->replaced_count = parent->replaced_count;
    memcpy(program->replaced, parent->replaced, sizeof program->replaced);
    if (parent->logged && program->replaced_count < REPLACED_LIMIT)
        program->replaced[program->replaced_count++] = parent->start->id;
}

Program *program_table_add(ProgramTable *table, const ProgramStart *start) {
    Program *parent = start->replaces ? program_table_find(table, start->parent) : NULL;
    bool replaces = parent && !parent->ended;
    if (program_table_find(table, start->id) || (!replaces && table->running.length >= RUNNING_LIMIT))
        return NULL;
    Program *program = g_new0(Program, 1);
    program->start = program_copy(start, TEXT_LIMIT);
    program->link.data = program;
    if (replaces) {
        program_inherit(program, parent);
        program_table_end(table, parent);
    }
    g_hash_table_insert(table->by_mark, MARK(start->id), program);
    g_queue_push_tail_link(&table->running, &program->link);
    return program;
}

void program_table_end(ProgramTable *table, Program *program) {
    program->ended = true;
    g_queue_unlink(&table->running, &program->link);
    g_queue_push_tail_link(&table->ended, &program->link);
    if (table->ended.length > ENDED_LIMIT) {
        const Program *oldest = g_queue_pop_head_link(&table->ended)->data;
        g_hash_table_remove(table->by_mark, MARK(oldest->start->id));
    }
}

void program_table_end_all(ProgramTable *table) {
    while (table->running.head)
        program_table_end(table, table->running.head->data);
}
