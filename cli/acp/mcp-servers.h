/* The MCP servers that an editor names for a session. They are treated as those in the agent's own settings are. */
#pragma once

#include "cli/agent/launch.h"
#include "cli/rpc.h"

/* Replaces mcpServers in a request's params: without credentials, and with programs that the sandbox can run. */
void mcp_servers_settle(json_object *params, Launch *launch);
