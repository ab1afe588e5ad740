/* Makes the mounts that a sandbox's guard asks for. These wait, in a fiber. */
#pragma once

#include "service/backend/link.h"

/* reply is the guard's, with "covers". Adds those that are in place to made. */
bool covers_make(Sandbox *sandbox, Link *guard, Wire *reply, GPtrArray *made, GError **error);
/* Removes what an interrupted covers_make() has left in the run folder. */
void covers_tidy(const Sandbox *sandbox);
