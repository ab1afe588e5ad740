/* Runs the command of a verb's arguments in a sandbox, on our own streams or in the background. */
#pragma once

#include "cli/arguments.h"

/* Runs the command, or without one, the user's shell. Sinks env, which may be NULL. */
int command_run(GVariant *sandbox, const Arguments *arguments, GVariant *env, guint64 timeout, GError **error);
/* --env K stands for K with the caller's value. Floating. */
GVariant *env_collect(const Arguments *arguments);
/* --timeout, or QUANTITY_NONE. */
bool timeout_parse(const Arguments *arguments, guint64 *timeout, GError **error);
