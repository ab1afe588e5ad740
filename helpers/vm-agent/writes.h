/* Whether anything writes to the guest's own file systems, which keeps the sandbox from counting as idle. */
#pragma once

#include "common/base/util.h"

void writes_begin(void);
/* A number that changes whenever something has been written. */
guint64 writes_count(void);
