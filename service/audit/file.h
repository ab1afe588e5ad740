/* Writes the file that has all of a sandbox's programs (common/protocol/program-file.h). Lines collect in memory until
 * program_file_write(). */
#pragma once

#include "common/protocol/program-file.h"

typedef struct {
    char *folder; /* NULL if nothing is to be written */
    guint64 last_id;
    guint64 offset; /* from a guest's IDs to ours */
    size_t size;    /* on the disk */
    GString *lines;
} ProgramFile;

/* Reads the header, if there is one. */
void program_file_init(ProgramFile *file, const char *folder);
void program_file_clear(ProgramFile *file);

void program_file_add_start(ProgramFile *file, const ProgramStart *start);
void program_file_add_end(ProgramFile *file, guint64 id, gint64 time, unsigned status);
void program_file_add_loss(ProgramFile *file, guint64 count, const char *reason);
void program_file_add_boot(ProgramFile *file);

/* Whether the next write begins a new file. */
bool program_file_is_full(const ProgramFile *file);
/* running is what a new file begins with; NULL unless it is full. It waits, and must not be called twice at once. */
void program_file_write(ProgramFile *file, const GString *running);
