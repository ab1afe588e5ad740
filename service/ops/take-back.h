/* After an undo of the project, what was applied to it since counts as unapplied again. */
#pragma once

#include "service/model/sandbox.h"

/* The project has gone back to a time, so what was applied to it since counts as unapplied again. These two take the
 * locks. */
void base_take_back(Sandbox *sandbox, gint64 time);
void bases_take_back(uid_t owner, const char *folder, gint64 time);
