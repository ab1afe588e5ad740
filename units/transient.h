/* The transient units that make up a sandbox. Every user can read a unit's properties, so they hold a random ID and
 * nothing that its owner chose. */
#pragma once

#include "common/base/util.h"

typedef struct {
    char *slice;
    char *work_slice;
    char *service;
    char *guard_service;
    char *gateway_socket;
    char *gateway_service;
    char *run_folder;
    const char *id;
    uid_t uid;
} UnitNames;

void unit_names_init(UnitNames *names, uid_t uid, const char *id);
void unit_names_clear(UnitNames *names);
char *unit_scope_name(const UnitNames *names, guint64 process);

/* G_MAXUINT64 for none. */
typedef struct {
    guint64 memory;
    guint64 cpu_percent;
    guint64 tasks;
} UnitLimits;

typedef struct {
    bool terminal;
    const char *const *devices;
    const UnitLimits *limits; /* may be NULL */
    bool machine;             /* it holds a virtual machine, which gets time to shut down */
} ScopeSetup;

/* These wait, in a fiber. devices are those that commands may open, by number, as in /dev/char/10:229. */
bool units_start_init(const UnitNames *names, const UnitLimits *limits, const char *const *devices, GError **error);
bool units_set_limits(const UnitNames *names, const UnitLimits *limits, GError **error);
bool units_set_scope_limits(const char *scope, const UnitLimits *limits, GError **error);
bool units_set_user_limits(uid_t uid, const UnitLimits *limits, GError **error);
/* Replaces the timer for "stop", "archive" or "delete". It calls CheckTimers at that wall-clock time, in microseconds;
 * with 0, there is none. */
bool units_set_timer(const UnitNames *names, const char *action, gint64 time, GError **error);
/* listener becomes its stdin. */
bool units_start_guard(const UnitNames *names, int listener, GError **error);
void units_stop_guard(const UnitNames *names);
/* netns must stay open for as long as the sandbox runs. */
bool units_start_gateway(const UnitNames *names, int netns, bool ipv6, GError **error);
bool units_start_scope(const UnitNames *names, const char *scope, pid_t pid, const ScopeSetup *setup, GError **error);
/* For a worker that is about to run one of the user's own programs, or a lasting one that works on a whole home. */
bool units_start_worker_scope(uid_t uid, const char *scope, pid_t pid, bool lasting, GError **error);
/* The commands first, with a grace period, and then the rest. */
bool units_stop_commands(const UnitNames *names, GError **error);
bool units_stop(const UnitNames *names, GError **error);
