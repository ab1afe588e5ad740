/* The project's .sandbox.conf. */
#pragma once

#include "common/base/util.h"

/* Adds a line of that key and those rules. A file that was trusted, or is new, is trusted afterwards. */
bool project_save(GVariant *sandbox, const char *key, const char *const *rules, GError **error);
