/* The verb acp. An editor starts it as an agent, and it relays the Agent Client Protocol to one in a sandbox. */
#pragma once

#include "cli/arguments.h"

int verb_acp(const Arguments *arguments, GError **error);
