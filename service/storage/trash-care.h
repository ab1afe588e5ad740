/* When entries leave the trash for good: after TrashTime=, past the most that a user may have, and when the disk is
 * nearly full. disk.c does the same for UserDiskMax=. */
#pragma once

#include "service/storage/trash-store.h"

/* False with TrashTime=0. */
bool trash_is_enabled(void);
/* By the wall clock; DEADLINE_NEVER if it doesn't expire. */
gint64 trash_expiry(const TrashEntry *entry);
/* The next to go when space is short. Borrowed; NULL if the owner has none. */
TrashEntry *trash_oldest(uid_t owner);
/* What is free above the reserve, below which the trash is emptied. */
guint64 disk_margin(void);
/* After the daemon has started, and when the policy has changed. */
void trash_care_wake(void);

/* These wait. */

/* Deletes an entry, unless it has gone or is being restored. reason is for the audit trail. */
bool trash_delete(TrashEntry *entry, const char *reason, GError **error);
/* After the owner has got a new entry, which may then be gone again. */
void trash_care_now(uid_t owner);
/* Deletes entries while the disk is nearly full. */
void trash_relieve_disk(void);
