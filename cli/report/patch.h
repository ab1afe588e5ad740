/* The patch as HTML of bounded size, with a collapsible part for each file. */
#pragma once

#include "common/base/dict.h"

/* files is the report's list. What is left out goes to gaps. */
GString *report_patch_render(int patch, GPtrArray *files, GPtrArray *gaps);
