/* The parts of the guest's tree that are mounted straight from an export, and so are not under the overlay. */
#pragma once

#include "common/base/dict.h"

/* Keeps init's list of "shares". */
void shares_want(GVariant *message);
/* Mounts and unmounts to match that. It goes on after a failure, and gives the first. */
bool shares_apply(GError **error);
/* Mounts the home at HOME_ALIAS too. */
bool shares_alias_home(GError **error);
/* Lets go of all that the guest holds at or below a path, so that the host can unmount it. */
bool share_release(const char *path, GError **error);
