/* The file in a sandbox's folder that has all its programs, in the order in which they started and ended.
 *
 * Its first line is "sandboxd programs 1 LAST OFFSET", with the greatest ID so far, and what is added to a guest's IDs.
 * Each other line has one of these, with tabs between the fields:
 *
 *   start ID TIME PARENT PROCESS FLAGS FILE CWD ARGUMENT...
 *   end ID TIME STATUS
 *   lost COUNT TIME REASON
 *   boot                       no earlier program runs any more
 *
 * Times are Unix microseconds. FLAGS has r if it replaced its parent, c if its arguments are cut, and g for a guest's
 * word. In text, a tab, a newline and a backslash are written as in C. A reader skips any other line.
 *
 * A full file becomes PROGRAMS_OLDER. The next one repeats the starts of the programs that still run. */
#pragma once

#include "common/base/util.h"

#define PROGRAMS_FILE "programs"
#define PROGRAMS_OLDER "programs.older"
#define PROGRAMS_HEADER "sandboxd programs 1 "
#define PROGRAMS_FILE_LIMIT ((size_t)32 << 20)

/* It borrows its text. */
typedef struct {
    guint64 id;
    gint64 time;
    guint64 parent;
    guint64 process;
    bool replaces;
    bool cut;
    bool guest;
    const char *file;
    const char *cwd;
    const char *arguments; /* each with a NUL, which the last may lack */
    size_t size;           /* of those */
} ProgramStart;

/* One block for g_free(), with at most limit bytes of each text. */
ProgramStart *program_copy(const ProgramStart *start, size_t limit);
/* Its arguments for showing, as text_command() gives them. */
char *program_command(const ProgramStart *start);
/* Its line, with the newline. */
void program_append(GString *lines, const ProgramStart *start);
/* From a line without its newline, as one block for g_free(). NULL unless that is a start. */
ProgramStart *program_parse(const char *line);
