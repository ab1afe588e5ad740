/* The programs that run now, from a sandbox's description, for status and top. */
#pragma once

#include "common/base/dict.h"

/* A line for each, indented under its parent. */
GPtrArray *running_list(GVariant *sandbox);
/* One short line, of those that wait for no child. The latest comes first. */
char *running_summarize(GVariant *sandbox);
