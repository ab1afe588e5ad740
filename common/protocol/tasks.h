/* How a program that does one job talks to the daemon that started it. The daemon passes it a socket, sends one request
 * there, and waits for the reply. common/system/dispatch.h takes the request and sends the reply. */
#pragma once

#include "common/protocol/wire.h"

#define TASK_FD 3

/* Has the daemon move this process into the user's own slice, and waits until it has. */
bool task_enter_scope(void);
/* Has the kernel kill this process when the daemon ends, and fails if it has ended already. The kernel forgets this at
 * each change of user. */
bool task_end_with_daemon(GError **error);
