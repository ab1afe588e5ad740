/* The watch over a directly shared workspace: what is hidden, and which risky files have changed. */
#pragma once

#include "service/sandbox.h"

/* For the worker that makes the mounts; NULL if there is nothing to look over. Floating. */
GVariant *guard_request(const Sandbox *sandbox);
/* What that worker found at a start. It becomes the new baseline, unless the owner has changes still to hear of. */
void guard_begin(Sandbox *sandbox, GVariant *survey);
/* Looks again, and records what differs from the baseline. It waits. */
bool guard_look(Sandbox *sandbox, GError **error);
/* The same after a stop, with an entry in the audit trail. */
void guard_end(Sandbox *sandbox);
/* The risky files that changed, as of the last look: a floating aa{sv} of path, status, risky and reason. */
GVariant *guard_describe(const Sandbox *sandbox);
void guard_mark_told(Sandbox *sandbox);
/* What a start should say. */
void guard_tell(const Sandbox *sandbox, bool created, GPtrArray *notices);
