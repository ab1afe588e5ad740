/* The host reports the guest's own changes too, which the guest's kernel has reported already. This tells those echoes
 * from the host's changes: the first report that follows a change of the same name is one. */
#pragma once

#include "common/base/util.h"

/* With this as a fourth argument, inotify_add_watch() passes the filter of traps.c. */
#define OWN_WATCH 0x5b0a7c4

/* Follows a watched file or folder, under the ID by which the host reports it. */
void echoes_follow(int file, guint32 id);
/* Takes note of the guest's changes since the last call, unless they are our own doing. */
void echoes_read(bool own);
/* name is NULL for the file itself, or for a folder that a file has left. */
bool echo_take(guint32 id, const char *name);
void echoes_clear(void);
void echoes_prepare(void);
void echoes_dispatch(void);
