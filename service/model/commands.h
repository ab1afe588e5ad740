/* The table of a sandbox's running commands, and the notes that each has collected for its clients. */
#pragma once

#include "service/model/sandbox.h"

typedef struct {
    guint64 own_memory;
    guint64 killed;
    guint64 tasks;
} LimitHits;

typedef struct {
    guint64 id;
    GVariant *about;
    LimitHits hits; /* when it began */
    bool exited;    /* and its result is being stored */
    GPtrArray *notes;
    bool more_notes;
} Process;

GHashTable *process_table_new(void);
/* Whether that command is a service, or the one for OnStart=, which may have ended and left a daemon behind. */
bool process_is_service(const Sandbox *sandbox, guint64 id);
/* How many of the running commands are not. */
unsigned processes_count_ordinary(const Sandbox *sandbox);
/* Adds a line to what the clients of all running commands are told at the end. */
void processes_note(Sandbox *sandbox, const char *line);
/* The same for a program that was killed for its ABI. Its path may be NULL. */
void processes_note_foreign_abi(Sandbox *sandbox, const char *program);
/* The same for a file that the screen has refused. */
void processes_note_screened(Sandbox *sandbox, const char *path);
