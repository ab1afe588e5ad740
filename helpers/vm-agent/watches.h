/* Makes inotify see what the host changes in a share: see VM_TIME_WATCH. Seccomp shows the agent each
 * inotify_add_watch(). It keeps the file open and has init watch it too. Without that descriptor, 9p would make a new
 * inode at the next lookup, and the watch would miss even the guest's own changes. */
#pragma once

#include "common/base/dict.h"

#include <linux/seccomp.h>

void watches_begin(void);
/* Returns ENOSPC if the host allows no more watches, and otherwise 0. */
int watch_note(const struct seccomp_notif *call);
/* Under gVisor, which has no such seccomp, init names the "folders" that it watches. */
void watches_add(GVariant *message);
/* Raises an event for each of init's "changes". */
void watches_raise(GVariant *message);
/* Has a new init watch the same files. */
void watches_renew(void);
/* Closes the files at or below a path. */
void watches_release(const char *path);
/* For when no process is left that could be watching. */
void watches_clear(void);
