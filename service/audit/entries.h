/* A sandbox's programs as entries of the journal.
 *
 * An entry waits for a moment, so that a short program's has its exit status too. A program that its parent starts
 * again and again is folded into one entry with a count. None of these functions waits. */
#pragma once

#include "common/protocol/program-file.h"
#include "service/model/sandbox.h"

typedef struct ProgramEntries ProgramEntries;

/* It borrows sandbox. */
ProgramEntries *entries_new(Sandbox *sandbox);
void entries_free(ProgramEntries *entries);

/* parent is the file of the program that started it, or "". Returns whether it gets an entry of its own. */
bool entries_add_start(ProgramEntries *entries, const ProgramStart *start, const char *parent, bool folds);
/* For a program that got one. file may be NULL. */
void entries_add_end(ProgramEntries *entries, guint64 id, const char *file, unsigned status);
/* reason is "stopped" or "unreported". */
void entries_add_loss(ProgramEntries *entries, guint64 count, const char *reason);

typedef enum {
    ENTRIES_DUE,
    ENTRIES_SINGLE, /* also those of single programs that would still wait */
    ENTRIES_ALL,
} EntriesWanted;

/* Returns whether any are left for later. */
bool entries_write(ProgramEntries *entries, EntriesWanted wanted);
