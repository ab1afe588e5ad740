/* Looks at the files that a sandbox's processes have open or mapped, through its own /proc. This needs root. */
#pragma once

#include "common/base/util.h"

/* Whether none on that device has changed since that time, in microseconds, and none that is still in the tree was
 * opened by a name that has gone. False whenever it can't tell: if a descriptor is on its way through a socket, or if
 * there are too many to look at. With refuses_mappings, also if any such file has a shared mapping. */
bool open_files_are_idle(int root, dev_t device, gint64 since, bool refuses_mappings);
