/* The timeline in words, for the terminal and for the page. */
#pragma once

#include "common/base/dict.h"

void timeline_print(GVariant *report);
void timeline_render(GString *page, GVariant *report);
