/* Runs the command of a verb's arguments in a sandbox, on our own streams or in the background. */
#pragma once

#include "cli/arguments.h"

/* Runs the command, or without one, the user's shell. Sinks extra, which has further options of Exec, and may be
 * NULL. */
int command_run(GVariant *sandbox, const Arguments *arguments, GVariant *extra, guint64 timeout, GError **error);
/* The same, and gives the command's ID if it began. */
int command_run_noting(GVariant *sandbox, const Arguments *arguments, GVariant *extra, guint64 timeout, guint64 *id,
                       GError **error);
/* The same in the sandbox that the arguments mean, with their --env. Once that is found, it gives its brief
 * description. */
int command_find_and_run(const Arguments *arguments, guint64 timeout, GVariant **sandbox, GError **error);
/* The option's values, where K stands for K with the caller's value. */
GPtrArray *assignments_collect(const Arguments *arguments, Option option);
/* The same for --env. Floating. */
GVariant *env_collect(const Arguments *arguments);
/* --timeout, or QUANTITY_NONE. */
bool timeout_parse(const Arguments *arguments, guint64 *timeout, GError **error);
