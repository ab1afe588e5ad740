/* "exit STATUS REASON" is the last line on a command's control socket. docs/dbus.md has the other lines. */
#pragma once

#include <stdbool.h>

typedef struct {
    int status;
    char reason[32]; /* such as "exited", "signal" or "timeout" */
} ExitLine;

/* line has no newline. False, with ending untouched, if it is any other line. */
bool exit_line_parse(const char *line, ExitLine *ending);
/* The exit status in all that a control socket has said; -1 if there is none. */
int exit_status_find(const char *lines);
