/* Tells the guest when a file that one of its programs watches has changed on the host. See VM_TIME_WATCH. */
#pragma once

#include "common/guest/channel.h"

/* id is the guest's name for it. Returns 0 or an errno. */
int watch_add(const char *path, bool follow, guint32 id);
void watches_clear(void);
/* Sends the changes that are waiting. */
void watches_announce(Channel *channel);
void watches_prepare(const Channel *channel);
void watches_dispatch(Channel *channel);
