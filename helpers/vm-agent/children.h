/* Where the spawner gets its children in the guest. Each is the owner's, in a control group of its own. One, the spare,
 * is made ahead. */
#pragma once

#include "common/spawn/processes.h"

extern const ChildSupplier children_supplier;

/* Makes the spare, unless there is one. Call it as root, before a command starts and while nothing else is to do. */
bool spare_ensure(GError **error);
void spare_dismiss(void);
void spare_reap(void);
/* Kills all that a command has started. */
void children_kill(guint64 id);
/* Signals all that any command has started, but no container. */
void children_signal(int signal);
/* The tasks of commands and containers. */
guint64 children_count(void);
