/* Finds the user's installed agent, and makes sure that the sandbox can run it. */
#pragma once

#include "cli/agent/file.h"

/* Returns its path inside. It may put a folder before path, the sandbox's PATH. */
char *program_provide(const Agent *agent, GVariant *sandbox, GPtrArray *untrusted, GString *path, GError **error);
