/* A secret whose value comes from a command of the owner's. The command runs on the host whenever a sandbox asks, so
 * nothing that a sandbox can write may decide what it runs. A path that a sandbox can write to is called tainted. */
#pragma once

#include "common/base/dict.h"

/* Runs the payload's "command" with its "env", and gives the first line of the output. Nothing else that it prints is
 * kept, since that may be a secret too. writable lists the folders that the owner's sandboxes can write to. Call it as
 * the owner. */
GString *secret_command_run(GVariant *payload, GVariant *account, const char *const *writable, GError **error);
