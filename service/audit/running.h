/* The table of a sandbox's programs that run, or have only just ended. It keeps the beginning of each one's text. */
#pragma once

#include "common/protocol/program-file.h"

#define REPLACED_LIMIT 8

typedef struct {
    ProgramStart *start;
    bool logged; /* it has an entry of its own */
    bool ended;
    /* Those that ran in the same process before it, and have entries that still lack an exit status. */
    guint64 replaced[REPLACED_LIMIT];
    unsigned replaced_count;
    GList link;
} Program;

typedef struct {
    GHashTable *by_mark;
    GQueue running; /* oldest first */
    GQueue ended;
} ProgramTable;

void program_table_init(ProgramTable *table);
void program_table_clear(ProgramTable *table);
/* A socket's mark has only the low half of an ID, and so that is all that counts. NULL if it is unknown. */
Program *program_table_find(const ProgramTable *table, guint64 id);
/* The parent that it replaces ends. Returns NULL if the table is full. */
Program *program_table_add(ProgramTable *table, const ProgramStart *start);
/* The program stays valid for a while. */
void program_table_end(ProgramTable *table, Program *program);
void program_table_end_all(ProgramTable *table);
