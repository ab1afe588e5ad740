/* The verb mcp: a Model Context Protocol server for one sandbox, and the forks that it makes of it. */
#pragma once

#include "cli/arguments.h"

int verb_mcp(const Arguments *arguments, GError **error);
