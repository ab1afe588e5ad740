/* The places in the shared folders from which the host's git takes orders. Each gets a mount of ours inside. Until it
 * has one, and until the processes that could reach past it have ended, it is exposed, and is disarmed whenever it
 * changes. All of this is for the main thread. */
#pragma once

#include "common/base/dict.h"
#include "helpers/guard/watch.h"

#include <poll.h>

void places_begin(GVariant *about, int store, void (*before_index)(void));
/* Whether commands may be running. While none is, every change is the host's. */
void places_set_busy(bool busy);
/* All that is in a folder which has only just been shared is the host's. */
void places_trust_next(const char *folder);
void places_hear(const News *news);
/* Looks at those that have changed. With at_once, none waits for its mount. Returns when it must be called again. */
gint64 places_tend(bool at_once);
/* Looks at every repository again. False if a guarded file or folder of hooks is no longer named by any. */
bool places_are_all_named(void);
/* Whether a private file has changed since this was last asked. */
bool places_take_touched(void);

/* Adds the mounts that are needed now, or with all, every one that is missing. */
void places_add_covers(GPtrArray *covers, bool all);
bool places_want_covers(void);
/* Takes the descriptor of /dev/fuse for a cover. */
void places_serve(const char *path, int fuse);
void places_confirm(const char *path);
/* Adds the mounts at or below a folder, to be taken away. */
void places_release(const char *folder, GPtrArray *covers);

/* For the main loop. */
void places_prepare(GArray *fds);
void places_dispatch(const struct pollfd *fds, unsigned count);
