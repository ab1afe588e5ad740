/* The control group of a sandbox's commands: its limits, its counters and its freezer. */
#pragma once

#include "service/model/sandbox.h"

UnitLimits limits_of(const Sandbox *sandbox);
/* Gives a running sandbox the limits that it has now. */
bool limits_apply(const Sandbox *sandbox, GError **error);
/* Refuses, by name, a chosen limit that this machine has no controller for: systemd would accept it in silence. */
bool limits_check(GVariant *settings, GError **error);
/* The same for a running sandbox, from what the kernel really has. */
bool limits_verify(const Sandbox *sandbox, GError **error);
bool limits_can_enforce(Setting setting);
/* The names of its default limits that don't hold on this machine. */
GPtrArray *limits_unenforced(const Sandbox *sandbox);

/* The number after key in one of the group's files, or with NULL, the file's only number. 0 if there is none. */
guint64 limits_read(const Sandbox *sandbox, const char *file, const char *key);
guint64 limits_read_memory(const Sandbox *sandbox);
guint64 limits_read_tasks(const Sandbox *sandbox);
/* How often a new task was refused. It can go down, as scopes end. */
guint64 limits_read_refused_tasks(const Sandbox *sandbox);
bool limits_is_populated(const Sandbox *sandbox);

/* Waits until every process stands still. From then on, for as long as the sandbox is paused, a thaw is undone. */
bool freezer_freeze(Sandbox *sandbox, GError **error);
bool freezer_thaw(Sandbox *sandbox, GError **error);
