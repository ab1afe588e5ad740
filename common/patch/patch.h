/* Changes as a patch for `git apply`, and as a list. */
#pragma once

#include "common/patch/compare.h"

/* A bus reply has to hold them. */
#define LISTED_LIMIT 10000

/* Writes the patch to out, unless that is -1. Adds a dictionary to files for each file or link that changed. */
bool patch_write(GPtrArray *changes, int out, GPtrArray *files, GError **error);
/* A floating dictionary of path, status and risk. */
GVariant *change_describe(const Change *change);
/* Cuts a list of those to LISTED_LIMIT, and packs it. */
GVariant *files_pack(GPtrArray *dicts);
