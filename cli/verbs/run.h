/* What the verbs that create a sandbox and run something in it share. */
#pragma once

#include "cli/arguments.h"
#include "common/protocol/busvalue.h"

/* The floating options of Create, from those of start. */
GVariant *creation_options(const Arguments *arguments, bool ephemeral);
/* Sinks options, and prints the notices. */
GVariant *sandbox_create(const Arguments *arguments, GVariant *options, Fds *lease, GError **error);
/* Runs the command, or without one, the user's shell. Sinks env, which may be NULL. */
int command_run(GVariant *sandbox, const Arguments *arguments, GVariant *env, guint64 timeout, GError **error);
/* --env K stands for K with the caller's value. Floating. */
GVariant *env_collect(const Arguments *arguments);
/* --timeout, or QUANTITY_NONE. */
bool timeout_parse(const Arguments *arguments, guint64 *timeout, GError **error);
