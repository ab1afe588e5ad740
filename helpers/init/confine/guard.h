/* Ties the sandbox's life to its guard's. When the guard's fanotify queue is closed, the kernel allows every open that
 * the guard would have judged. So init holds that queue too, unread, until it has ended every command. */
#pragma once

#include "common/protocol/wire.h"

/* From here on, no command runs until the guard is in place. */
void guard_expect(void);
bool guard_is_awaited(void);
bool guard_take(Wire *request, Wire *reply, GError **error);
void guard_prepare(void);
bool guard_is_gone(void);
/* Call it once the commands are killed. */
void guard_let_go(void);
