/* The verb agent. It makes only the calls that a user could make with start, set, mount and exec. */
#pragma once

#include "cli/arguments.h"

int verb_agent(const Arguments *arguments, GError **error);
