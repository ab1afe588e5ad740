/* Changes to a sandbox's timers, limits and network rules, also while it runs. Each is all or nothing. */
#pragma once

#include "service/model/request.h"

bool sandbox_change(Sandbox *sandbox, const Request *request, GPtrArray *notices, GError **error);
/* Adds the rule that the owner approved. */
bool sandbox_grant(Sandbox *sandbox, const Request *request, GVariant *grant, bool until_stopped, GError **error);
/* Stores the changed record and makes the sandbox obey it, or else goes back to before. The caller holds the lock. */
bool change_commit(Sandbox *sandbox, const Record *before, bool network, GError **error);
