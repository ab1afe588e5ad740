/* The places in the shared folders from which the host's git takes orders. Each gets a mount of ours inside. Until it
 * has one, and until the processes that could reach past it have ended, it is exposed, and is disarmed whenever it
 * changes. All of this is for the main thread. */
#pragma once

#include "common/base/dict.h"
#include "helpers/guard/place.h"
#include "helpers/guard/watch.h"

void places_begin(GVariant *about, int store);
/* Whether commands may be running. While none is, every change is the host's. */
void places_set_busy(bool busy);
/* All that is in a folder which has only just been shared is the host's. */
void places_trust_next(const char *folder);
void places_hear(const News *news);
/* Looks at those that have changed. With at_once, none waits for its mount. Returns when it must be called again. */
gint64 places_tend(bool at_once);
/* Looks at every repository again. False if a guarded file or folder of hooks is no longer named by any. */
bool places_are_all_named(void);
/* Whether anything was disarmed since this was last asked. */
bool places_take_touched(void);
/* For one that is about to lose its mount. */
void place_look_last(Place *place);
