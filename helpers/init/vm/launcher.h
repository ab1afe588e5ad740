/* Init's hold on sandbox-vm. That runs beside QEMU, so it is trusted no more than the guest. */
#pragma once

#include "common/protocol/wire.h"
#include "common/spawn/child.h"

/* Makes the daemon's reply from the launcher's. That is NULL if it failed, and then *error says why. */
typedef void (*LauncherFinish)(Wire *answer, Wire *reply, GError **error);

bool launcher_run(const Child *child, GError **error);
/* Defers the daemon's request until the launcher has answered ours. Sinks body. Only one can be open. */
void launcher_ask(Wire *request, const char *type, GVariant *body, const Fds *fds, gint64 patience,
                  LauncherFinish finish);
/* Has a stopped guest go on. */
void launcher_continue(void);
bool launcher_has_exited(void);
/* Fails the open request now. */
void launcher_expire(void);
void launcher_prepare(void);
void launcher_dispatch(void);
