/* Changes as a patch for `git apply`, and as a list. */
#pragma once

#include "trees/compare.h"

/* Writes the patch to out, unless that is -1. Adds a dictionary to files for each file or link that changed. */
bool patch_write(GPtrArray *changes, int out, GPtrArray *files, GError **error);
/* A floating dictionary of path, status and risk. */
GVariant *change_describe(const Change *change);
