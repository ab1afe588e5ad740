/* The daemon's side of the recorder (helpers/recorder/recorder.bpf.c): it says which sandboxes to watch, and passes the
 * kernel's reports to their trails. */
#pragma once

#include "service/audit/trail.h"

/* For a new daemon, once it has loaded the records: goes on with the recorder that an earlier one left. */
void recorder_adopt(void);
/* Loads it unless that is done. It waits. */
bool recorder_ensure(GError **error);
/* For a daemon that exits: leaves further reports to the next one. A recorder that watches no sandbox is unloaded. */
void recorder_leave(void);

/* From now on no program starts in the sandbox unrecorded. It must have been loaded. */
bool recorder_watch(Sandbox *sandbox, GError **error);
void recorder_unwatch(Trail *trail);
/* Passes on what the kernel has reported, unless that is a flood. It doesn't wait. */
void recorder_drain(void);
/* Waits until all that has been reported so far is passed on. */
void recorder_catch_up(void);
