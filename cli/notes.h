/* Tells the user, once a command has ended, what was blocked and how to allow it. */
#pragma once

#include "common/dict.h"

void notes_print(GPtrArray *notes, GVariant *sandbox);
