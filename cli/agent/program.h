/* Finds the user's installed agent, and the programs that its settings run, and makes sure that the sandbox can run
 * them.
 */
#pragma once

#include "cli/agent/launch.h"

/* Begins launch->argv with the words that run the agent. It may put a folder before launch->path. */
bool program_provide(Launch *launch, GError **error);
/* The same for another program. Returns its name or path inside. */
char *program_provide_tool(Launch *launch, const char *command, GError **error);
/* Whether the sandbox has, or will get, that path of the host. It gets a script, with the package that it needs. */
bool program_provide_script(Launch *launch, const char *path);
bool program_is_installed(const Agent *agent);
