/* The report's key "timeline", made from the story of a trail. */
#pragma once

#include "cli/trail/trail.h"

#define COMMANDS_LIMIT 2000

/* Floating. Adds to gaps. */
GVariant *timeline_build(const Trail *trail, GPtrArray *gaps);
/* The row with when the span began and ended, and how. Sinks row, and is floating. */
GVariant *span_describe(GVariant *row, const Span *span);
