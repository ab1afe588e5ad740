/* The units, mounts and connections of a sandbox that is up. These don't change its state; the caller holds its lock.
 */
#pragma once

#include "service/backend/backend.h"

/* What the units need to know, which is far less than a plan. */
typedef struct {
    UnitLimits limits;
    GVariant *rules;
    GStrv devices; /* by number; may be NULL */
    bool nested;
    bool image;
    bool guarded;
    bool inspects;
} Outline;

/* Without the devices, which only a start finds. */
Outline runtime_outline(const Sandbox *sandbox);
void outline_clear(Outline *outline);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Outline, outline_clear)

/* The first half of a start, which can be done ahead: every unit, with an init that is not yet confined. */
bool runtime_prepare(Sandbox *sandbox, const Outline *outline, const BackendListener *listener, GError **error);
/* A failure leaves no unit behind. lease is as for sandbox_start_locked(). */
bool runtime_begin(Sandbox *sandbox, const Caller *caller, int lease, const BackendListener *listener, GError **error);
/* Connects to an init that is running already. ERROR_NOT_FOUND if there is none. */
bool runtime_adopt(Sandbox *sandbox, const BackendListener *listener, bool *lease_ended, GError **error);
/* Lets go of init and the network, and leaves the units. */
void runtime_leave(Sandbox *sandbox);
/* For when runtime_end() has failed: if init has exited, so that nothing runs inside, lets go and returns true. */
bool runtime_leave_if_dead(Sandbox *sandbox);
/* Whether units may be left from a run that has ended. */
bool runtime_has_remains(const Sandbox *sandbox);
/* Ends every process and unit, whatever part of them exists. */
bool runtime_end(Sandbox *sandbox, GError **error);
/* Has a worker open a list of Share, and for a start, others, a dictionary. Adds a Wire to mounts for each, and
 * returns "user", the owner's identity as it is now, and "hide", what the policy keeps out of the system's folders. */
GVariant *runtime_make_mounts(const Sandbox *sandbox, const Caller *caller, GPtrArray *shares, GVariant *others,
                              GPtrArray *mounts, GError **error);
