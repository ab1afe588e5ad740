/* Keeps the memory that common/system/writable.h describes. */
#pragma once

#include "common/base/dict.h"

#include <sys/types.h>

/* For a worker that has become the user, which can look entries up, but not list them. -1 if there are none. */
int writable_store_open(uid_t owner);
/* Adds the entries in a job's "writable". */
bool writable_store_add(uid_t owner, GVariant *reply, GError **error);
