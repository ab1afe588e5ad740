/* The watch over a directly shared workspace: which risky files have changed since the start. A change that comes only
 * from a branch switch is not one. */
#pragma once

#include "service/model/sandbox.h"

/* For the worker that makes the mounts; NULL if there is nothing to look over. Floating. */
GVariant *risky_request(const Sandbox *sandbox);
/* What that worker found at a start. It becomes the new baseline, unless the owner has changes still to hear of. */
void risky_begin(Sandbox *sandbox, GVariant *survey);
/* For a standby: takes a new baseline. It waits. */
bool risky_renew(Sandbox *sandbox);
/* Looks again, and records what differs from the baseline. It waits. */
bool risky_look(Sandbox *sandbox, GError **error);
/* The same after a stop, with an entry in the audit trail. */
void risky_end(Sandbox *sandbox);
/* Looks again, and returns the changes that no earlier call has returned, as risky_describe() does. NULL if the look
 * fails. It waits, and needs no lock. */
GVariant *risky_take_news(Sandbox *sandbox, GError **error);
/* No look happens between these two, for a time when the record's workspace is not the sandbox's. The second takes
 * what the first returned. */
bool risky_suspend(Sandbox *sandbox);
void risky_resume(Sandbox *sandbox, bool open);
/* The risky files that changed, as of the last look: a floating aa{sv} of path, status, risky and reason. */
GVariant *risky_describe(const Sandbox *sandbox);
void risky_mark_told(Sandbox *sandbox);
/* What a start should say. */
void risky_tell(const Sandbox *sandbox, bool created, GPtrArray *notices);
/* Adds such news to the lines for a command's clients. */
void risky_note(Sandbox *sandbox, GString *notes);
