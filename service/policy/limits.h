/* A sandbox's timers and limits under the administrator's ceiling, and whether this machine can enforce them. */
#pragma once

#include "service/backend/backend.h"

/* The sandbox's own value, under the administrator's ceiling. */
guint64 sandbox_setting(const Sandbox *sandbox, Setting setting);
UnitLimits limits_of(const Sandbox *sandbox);
/* Gives a running sandbox the limits that it has now. */
bool limits_apply(Sandbox *sandbox, GError **error);
/* Refuses, by name, a chosen limit that this machine has no controller for: systemd would accept it in silence.
 * Also refuses less memory than the plan's VM needs. */
bool limits_check(const Plan *plan, GVariant *settings, GError **error);
/* Refuses a VM if the policy leaves it less memory than it needs. */
bool limits_check_ceiling(const Plan *plan, GError **error);
/* Whether the chosen limits hold for a running sandbox, from what the kernel really has. */
bool limits_verify(const Sandbox *sandbox, GError **error);
/* The names of its default limits that don't hold on this machine. */
GPtrArray *limits_unenforced(const Sandbox *sandbox);
