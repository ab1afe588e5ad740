/* Explains a command that wasn't found inside, if the host has it. */
#pragma once

#include "cli/arguments.h"

/* Call it while the sandbox still exists, after its command has ended with STATUS_NOT_FOUND. */
void missing_explain(GVariant *sandbox, const Arguments *arguments);
/* If a command that uses docker has failed, and the sandbox has no engine or no client, says how to get one. */
void missing_engine_explain(GVariant *sandbox, const Arguments *arguments, int status);
/* The program, and for `sh -c SCRIPT`, the first word of each command in the script. */
GPtrArray *command_list_names(char **argv);
