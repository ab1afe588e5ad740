/* Changes the options that an existing sandbox was made with. Variables apply to its next command. The rest applies at
 * its next start, which comes at once unless that would end a command. */
#pragma once

#include "service/model/request.h"

#define RECONFIGURED STRV("template", "env", "hide", "device", "volume", "nested", "gpu", "allow-32-bit", "unset")

bool sandbox_reconfigure(Sandbox *sandbox, const Request *request, GPtrArray *notices, GError **error);
/* Stops the sandbox if a change waits for that and nothing runs, and otherwise says that it still waits. */
bool pending_apply_locked(Sandbox *sandbox, const Request *request, GPtrArray *notices, GError **error);
