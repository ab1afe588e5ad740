/* a{sv} dictionaries in GVariant's serialised form. GLib makes three objects for each entry that it builds, and two for
 * each that it passes in a search. These work on the bytes instead. */
#pragma once

#include "common/base/util.h"

/* As dict_new(), but the values are copied, so a floating one is gone afterwards. */
GVariant *flat_dict_new(const char *key, ...) G_GNUC_NULL_TERMINATED;
/* The index of the first entry with that key, or -1. It serialises dict. */
gssize flat_dict_find(GVariant *dict, const char *key);
