/* The MCP servers in an agent's settings: what each needs in order to run in the sandbox. */
#pragma once

#include "cli/agent/launch.h"
#include "cli/import/json.h"

#define SERVER_KEYS STRV("mcpServers", "mcp_servers", "mcp")

/* settings has lost its credentials, and original still has them. This provides each server's program, and puts in the
 * placeholders of the secrets that the sandbox has. It names the hosts and keys that are missing. */
void servers_provide(Launch *launch, json_object *settings, json_object *original);
