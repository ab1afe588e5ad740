/* What a report lacks, so that an empty list is never taken for "nothing happened". */
#pragma once

#include "common/base/dict.h"

void gaps_add(GPtrArray *gaps, const char *part, const char *format, ...) G_GNUC_PRINTF(3, 4);
bool report_lacks(GVariant *report, const char *part);
