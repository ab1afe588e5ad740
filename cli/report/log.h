/* The parts of a report that come from the audit trail. */
#pragma once

#include "common/base/dict.h"

/* Adds to the three lists, and returns the floating timeline. */
GVariant *report_log_read(GVariant *sandbox, gint64 since, GPtrArray *commands, GPtrArray *denials, GPtrArray *gaps);
