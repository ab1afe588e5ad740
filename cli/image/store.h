/* The daemon's image store. Each function that returns an image gives its description. */
#pragma once

#include "common/base/dict.h"

/* Whether the daemon would take an image of that name. A refusal should come before a long download or build. */
bool store_check(const char *name, GError **error);
GVariant *store_import(const char *name, const char *source, GError **error);
GVariant *store_pull(const char *reference, GError **error);
/* By name or digest, where NAME and NAME:latest are the same. NULL if there is none. */
GVariant *store_find(const char *reference);
/* The stored image, or else it pulls that. */
GVariant *store_obtain(const char *reference, GError **error);
