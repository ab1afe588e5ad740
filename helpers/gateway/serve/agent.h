/* The ssh agent inside the sandbox. It has no connection to the owner's agent: the daemon checks each request, and a
 * worker asks. */
#pragma once

#include "common/protocol/wire.h"

/* Serves the ssh agent's socket that came with the policy, and no earlier one. */
void agent_follow(Wire *message);
