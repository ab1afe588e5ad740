/* The only ways in which text gets into the page. */
#pragma once

#include "common/base/util.h"

/* Any bytes, as visible characters that can't be markup. Tabs stay tabs. */
void markup_text(GString *page, const char *text, size_t length);
/* An element with text in it. tag and class, which may be NULL, must be our own words. */
void markup_element(GString *page, const char *tag, const char *class, const char *text);
