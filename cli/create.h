/* Creates a sandbox from the options that start, run, agent and mcp share. */
#pragma once

#include "cli/arguments.h"
#include "common/protocol/busvalue.h"

/* The floating options of Create, from those of start. */
GVariant *creation_options(const Arguments *arguments, bool ephemeral);
/* Sinks options, and prints the notices. */
GVariant *sandbox_create(const Arguments *arguments, GVariant *options, Fds *lease, GError **error);
