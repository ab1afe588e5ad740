/* Asks for the places' mounts, and serves those that are mirrors. All of this is for the main thread. */
#pragma once

#include "common/base/dict.h"

#include <poll.h>

void mounts_begin(int store, void (*before_index)(void));
/* Whether a private file has changed since this was last asked. */
bool mounts_take_touched(void);

/* Adds the mounts that are needed now, or with all, every one that is missing. */
void mounts_add_covers(GPtrArray *covers, bool all);
bool mounts_are_wanted(void);
bool mounts_have_mirror(const char *path);
/* Takes the descriptor of /dev/fuse for a cover. */
void mounts_serve(const char *path, int fuse);
void mounts_confirm(const char *path, bool commands_run);
/* The files that a mount has made read-only, by their paths in the folder. */
GPtrArray *mounts_pinned_below(const char *folder);
/* Adds the mounts at or below a folder, to be taken away. */
void mounts_release(const char *folder, GPtrArray *covers);

/* For the main loop. */
void mounts_prepare(GArray *fds);
void mounts_dispatch(const struct pollfd *fds, unsigned count);
