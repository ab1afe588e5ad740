/* One private temporary folder, which goes however sandboxctl ends, and the programs that fill it. */
#pragma once

#include "common/base/util.h"

/* In $TMPDIR or /var/tmp. A later call gives the same folder. */
const char *scratch_make(GError **error);
/* A new, empty folder in it. */
char *scratch_subfolder(GError **error);
/* Frees the space of something in it early. */
void scratch_remove_part(const char *path);
/* Waits until it is gone. Does nothing if there is none. */
void scratch_remove(void);
/* Names a project, before the first program runs. None is taken from there, or from where a sandbox can write. */
void scratch_distrust(const char *path);
/* Runs a program with the temporary folder as its TMPDIR, and output as its stdout. It doesn't outlive us. */
bool scratch_run(const char *const *argv, int output, GError **error);
/* The same, and returns its stdout. */
GString *scratch_capture(const char *const *argv, size_t limit, GError **error);
