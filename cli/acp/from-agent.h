/* Handles what the adapter sends. Any code in the sandbox can write it, so all of it is hostile. */
#pragma once

#include "cli/acp/relay.h"

/* Its data is the relay. */
extern const RpcRole AGENT_ROLE;
