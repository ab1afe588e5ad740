/* The gofer is runsc's file server. gVisor tells nobody what its programs watch with inotify, but the gofer holds a
 * descriptor for each such folder, as for any other that is in use. So init looks for those now and then, and has the
 * agent pass on the host's changes in them: see VM_TIME_WATCH. */
#pragma once

#include "common/guest/channel.h"
#include "common/protocol/wire.h"

/* Fails unless it has the guest's tree at GVISOR_SERVED, which the screen and the guard rely on. */
bool gofer_find(GError **error);
bool gofer_handle_root(Wire *request, Wire *reply, GError **error);
/* The agent has let go of folders. */
void gofer_forget(void);
void gofer_prepare(void);
void gofer_dispatch(Channel *channel);
