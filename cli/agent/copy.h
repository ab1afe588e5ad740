/* Brings the user's instructions and skills into the sandbox's home, with a note on where the agent is. */
#pragma once

#include "cli/agent/launch.h"

/* What it can't do, it reports and goes without. */
void home_furnish(const Launch *launch);
