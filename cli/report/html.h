/* A report as one page that runs nothing and loads nothing. */
#pragma once

#include "common/base/dict.h"

/* patch is a descriptor, or -1. */
GString *report_html_render(GVariant *report, int patch);
