/* What a sandbox, and its owner in all, store; and whether that is within their limits. */
#pragma once

#include "service/model/sandbox.h"

bool disk_is_limited(const Sandbox *sandbox);
/* Brings the figure up to date, unless that was done a moment ago. */
void disk_measure(Sandbox *sandbox);
/* The same for the user's volumes, trash and stopped sandboxes, if the policy has a total. If space is short, it makes
 * room in the trash. */
void disk_measure_user(uid_t owner);
/* Whether it has left more than folders in its home or on its layers. True if that can't be known. */
bool disk_has_files(const Sandbox *sandbox);
/* Gives each of the user's entries its size, and returns their sum. */
guint64 disk_measure_trash(uid_t owner);
void disk_volumes_changed(uid_t owner);
/* By how much the user was over that total when last measured. */
guint64 disk_user_excess(uid_t owner);
/* What is left of that total, measured afresh, with the trash counted as free; QUANTITY_NONE without one. */
guint64 disk_user_room(uid_t owner);
/* After that: how much of it can be used with no risk to anybody's trash. */
guint64 disk_spare_room(uid_t owner);
/* Held from measuring the room until it is used, so that two writers don't both count on it. NULL without a limit. */
FiberLock *disk_claim_room(uid_t owner);
/* What counts towards its own limit: its folder as last measured, and its saved memory. */
guint64 disk_own_total(const Sandbox *sandbox);
/* What that limit leaves, or QUANTITY_NONE. It waits. */
guint64 disk_own_room(Sandbox *sandbox);
/* Lets the owner in to tidy up: only further growth pauses the sandbox. */
void disk_tolerate(Sandbox *sandbox);
/* If the sandbox must be paused, returns the line for its commands' clients. The caller holds the lock. */
char *disk_check_limit(Sandbox *sandbox);
/* The same, and whether there is room for it. */
bool quota_check_new(uid_t owner, GError **error);
bool quota_check_room(uid_t owner, GError **error);
