/* What must be new in a guest that goes on from a saved state, since any number of others may do the same. */
#pragma once

#include "common/base/dict.h"

/* Both take init's "boot". The first is for any guest: it gets fresh random numbers, and the time. */
bool kernel_renew(GVariant *request, GError **error);
/* For one that had booted: its name, its files in /etc, its connections and its watches. */
bool guest_renew(GVariant *request, GError **error);
void clock_set(gint64 time);
