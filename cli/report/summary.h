/* The answers that a reader of a report wants first. Nothing here is escaped yet. */
#pragma once

#include "common/base/dict.h"

/* A dictionary for each: "part" (the section with the details), "label", "headline", "examples", and maybe a "tone". */
GPtrArray *report_summarize(GVariant *report);
/* One line about the sandbox, and when the report was made. */
char *report_subtitle(GVariant *report);
