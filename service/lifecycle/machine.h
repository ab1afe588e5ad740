/* The last step of a start, for a sandbox with a kernel of its own. That goes on from the sandbox's saved memory, or
 * from a blank, or boots. */
#pragma once

#include "service/backend/backend.h"

/* *again says that it failed on a saved machine that could be done without, and is now gone. */
bool machine_start(Sandbox *sandbox, GVariant *extras, bool *again, GError **error);
