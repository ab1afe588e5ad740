/* The guest's control groups. They have the sandbox's limits, and tell what is running and how much it has done.
 *
 *   sandbox/              the limits
 *     work/NAME           one for each command, and for each container
 *     services/NAME       what runs without keeping the sandbox awake
 */
#pragma once

#include "common/base/dict.h"

#define GROUPS_FOLDER "/sys/fs/cgroup"
#define TOP_GROUP "/sandbox"
#define WORK_GROUP TOP_GROUP "/work"
#define SERVICES_GROUP TOP_GROUP "/services"

bool groups_begin(GError **error);
/* limits has "memory" and "tasks". */
bool groups_limit(GVariant *limits, GError **error);
/* Makes a group, such as WORK_GROUP "/1", and moves a process there. Sets errno on failure. */
bool group_enter(const char *group, pid_t pid);
void group_kill(const char *group);
/* Does nothing while it has a process. */
bool group_remove(const char *group);
/* From then on none of their processes runs its own code, although it may finish a system call. */
void groups_freeze(bool frozen);
/* The pid_t of every process in a group and below it. */
GArray *group_members(const char *group);
void group_signal(const char *group, int signal);
guint64 group_tasks(const char *group);
/* The work's "cpu", and the counts of "oom", "oom-kill" and "refused-tasks", as a floating dictionary. */
GVariant *groups_describe(void);
