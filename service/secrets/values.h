/* The values of secrets, as sealed memory files that the daemon passes on and never reads. */
#pragma once

#include "common/base/dict.h"

/* A new descriptor, or -1. *expires, on the wall clock, is when to ask again. With doubted, a command is run again,
 * unless it has only just been. It waits. */
int value_open(uid_t owner, GVariant *entry, bool doubted, gint64 *expires, GError **error);
/* The public prefix of the value that value_open() has just given, or NULL if that is of no known kind. */
const char *value_prefix(uid_t owner, GVariant *entry);
