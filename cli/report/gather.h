/* Puts a report together from what the daemon tells. Its keys are those of docs/report.md. */
#pragma once

#include "common/base/dict.h"

/* Never fails: a part that can't be had is empty, and named in "gaps". Unless patch is NULL, it gets a descriptor for
 * the patch, or -1. since is in microseconds since 1970, or 0 for the sandbox's whole life. */
GVariant *report_gather(GVariant *sandbox, gint64 since, int *patch);
