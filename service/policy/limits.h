/* A sandbox's timers and limits under the administrator's ceiling, and whether this machine can enforce them. */
#pragma once

#include "service/backend/backend.h"

/* The sandbox's own value, under the administrator's ceiling. */
guint64 sandbox_setting(const Sandbox *sandbox, Setting setting);
UnitLimits limits_of(const Sandbox *sandbox);
/* Gives a running sandbox the limits that it has now. */
bool limits_apply(Sandbox *sandbox, GError **error);
/* Refuses, by name, a chosen limit that this machine has no controller for: systemd would accept it in silence. */
bool limits_check(GVariant *settings, GError **error);
/* The same for a running sandbox, from what the kernel really has. */
bool limits_verify(const Sandbox *sandbox, GError **error);
/* The names of its default limits that don't hold on this machine. */
GPtrArray *limits_unenforced(const Sandbox *sandbox);
