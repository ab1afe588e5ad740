#pragma once

#include "common/base/dict.h"

/* The entry of a sandbox that has just been removed; NULL if it has none. */
GVariant *trash_entry_of(GVariant *sandbox);
/* One line: what was done, and how to take it back. entry is NULL or empty if the trash doesn't have it. */
void trash_tell(const char *deed, GVariant *entry);
