/* The control group of a sandbox's commands: its limits, its counters and its freezer. backend.h describes each. */
#pragma once

#include "service/backend/namespaces/state.h"

guint64 cgroup_read(const Sandbox *sandbox, const char *file, const char *key);
guint64 cgroup_memory(const Sandbox *sandbox);
guint64 cgroup_tasks(const Sandbox *sandbox);
LimitHits cgroup_limit_hits(const Sandbox *sandbox);
guint64 cgroup_id(const Sandbox *sandbox);
guint64 cgroup_cpu_time(const Sandbox *sandbox);
bool cgroup_is_populated(const Sandbox *sandbox);
bool cgroup_is_busy(const Sandbox *sandbox);
bool cgroup_can_limit(Setting setting);
bool cgroup_has_limit(const Sandbox *sandbox, Setting setting);
bool cgroup_set_limits(Sandbox *sandbox, const UnitLimits *limits, GError **error);
bool cgroup_freeze(Sandbox *sandbox, GError **error);
bool cgroup_thaw(Sandbox *sandbox, GError **error);
/* Also if an earlier daemon froze it. */
bool cgroup_is_frozen(const Sandbox *sandbox);
