/* Tells sandboxd's own commands from the sandbox's doing.
 *
 * Only a client outside can start a command, so code inside can't make one look like a helper. It can get a program run
 * under a helper, though, as through PATH or ssh. So under a helper, only the programs that it is known to run count as
 * helpers too. */
#pragma once

#include "cli/trail/trail.h"

bool command_is_helper(const char *line);
bool command_is_ssh(const char *line);
/* Its command and its parent must have been judged. */
bool program_is_helper(const Program *program);
