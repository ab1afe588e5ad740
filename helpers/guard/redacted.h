/* The files whose contents decide. One that holds a private key becomes a suspect like any other. One of settings that
 * holds a login counts as hidden, and is covered with a copy that lacks the login. The copy is the daemon's file, which
 * the guard rewrites whenever the host changes the original. */
#pragma once

#include "helpers/guard/hidden.h"

/* Whether the sandbox may use the original, which is open as file. It needs the watch's lock. */
bool redacted_allows(Tracked *tracked, int file, const struct stat *st, bool by_guard);

/* For the main thread, without the lock. */
/* Looks at each that has changed. With may_wait, a new file that is still being written is left for later. Returns
 * whether there is one. */
bool redacted_tend(bool may_wait);
/* Takes the copy for the file with that inode, open for writing. */
void redacted_take_copy(ino_t inode, int copy);
/* Whether each file of settings that is shown as a copy still has a login. For the main thread, without the lock. */
bool redacted_are_all_needed(void);
