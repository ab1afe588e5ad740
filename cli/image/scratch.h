/* One private temporary folder, which goes however sandboxctl ends, and the programs that fill it. */
#pragma once

#include "common/base/util.h"

/* In $TMPDIR or /var/tmp. Call it before connecting to the bus, or disconnect first. */
const char *scratch_make(GError **error);
/* Waits until it is gone. Does nothing if there is none. */
void scratch_remove(void);
/* Runs a program with that folder as its TMPDIR, and output as its stdout. It doesn't outlive us. */
bool scratch_run(const char *const *argv, int output, GError **error);
