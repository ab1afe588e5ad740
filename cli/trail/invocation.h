/* Reads meaning from how a program was run: the file that ran, and the line with its arguments as the log quotes them.
 * The kernel vouches for the file. The line is whatever the caller chose, so it never overrules the file. */
#pragma once

#include "common/base/util.h"

typedef enum {
    KIND_OTHER,
    KIND_BUILDER,       /* make and the like, whose shells are nobody's commands */
    KIND_SHELL_COMMAND, /* a shell with -c */
    KIND_SHELL_SCRIPT,  /* a shell with a file */
    KIND_SHELL_INPUT,   /* a shell that reads its commands from a terminal or a pipe */
} ProgramKind;

ProgramKind invocation_kind(const char *file, const char *line);
/* Whether the first word tells which file ran. cwd may be NULL. */
bool invocation_fits(const char *file, const char *line, const char *cwd);
/* A short name for the file: the first word if that fits a program of the system's, and otherwise taken from the file.
 */
char *invocation_name(const char *file, const char *line);
/* What a shell with -c was asked to run, without the wrapping that an agent adds. NULL if that would leave out anything
 * but the shell's flags and a known wrapping. */
char *invocation_script(const char *line);
bool file_is_systems(const char *file);
/* Cuts a line after that many characters, and says how many it left out. */
char *line_shorten(const char *line, long length);
