/* gVisor's file server tries to open each file that it looks up, as for `ls -l` or `git status`. Refusing that does no
 * harm, and is no news to the owner. Nothing but such a note depends on this. */
#pragma once

#include "common/base/util.h"

/* Whether every thread of the process that waits in an open is only looking a file up. */
bool process_only_looks_up(pid_t pid);
