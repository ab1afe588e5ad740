/* Tells the user, once a command has ended, what was blocked or which limit was hit, and what to do. */
#pragma once

#include "common/base/dict.h"

void notes_print(GPtrArray *notes, GVariant *sandbox, guint64 process);
/* For a "cut" or "limit" line. raw says that the terminal adds no carriage returns. */
void note_print_now(const char *line, bool raw);
