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

/* What an agent has made of a shell command. Anything inside can pretend to these, so they may decide what a line is
 * shortened to, and never whether a program is shown. */
typedef enum {
    WRAPPING_NONE,
    WRAPPING_EVAL,  /* Claude Code sets up the shell, and gives the command to eval */
    WRAPPING_EXEC,  /* Codex sets up the shell, and replaces it with another that has the command */
    WRAPPING_SETUP, /* there is no command: the agent takes or tries a snapshot of the user's shell */
} Wrapping;

ProgramKind invocation_kind(const char *file, const char *line);
/* Whether the first word tells which file ran. cwd may be NULL. */
bool invocation_fits(const char *file, const char *line, const char *cwd);
/* A short name for the file: the first word if that fits a program of the system's, and otherwise taken from the file.
 */
char *invocation_name(const char *file, const char *line);
/* What a shell with -c was asked to run, without any WRAPPING_EVAL. NULL if the line has more than that and flags.
 * wrapping may be NULL. */
char *invocation_script(const char *line, Wrapping *wrapping);
/* A short name for the script file that a shell or another interpreter was given. NULL if there is none. */
char *invocation_script_name(const char *file, const char *line);
/* Whether the line is that with which Codex runs itself, to start a shell. */
bool invocation_is_launcher(const char *line);
/* Whether it is that with which Claude Code tries its guard for rm, and which names no file to remove. */
bool invocation_is_probe(const char *line);
bool file_is_systems(const char *file);
/* Keeps that many characters of a line's start and end, and says how many it left out. */
char *line_shorten(const char *line, long length);
