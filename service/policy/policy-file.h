/* Reads sandboxd.conf and its drop-ins. docs/policy.md describes the format. */
#pragma once

#include "common/base/dict.h"

#define POLICY_PATH CONFIG_FOLDER "/sandboxd.conf"
#define WEAKENINGS STRV("unsafe-paths", "open-network", "host-port", "nested", "devices", "gpu", "32-bit")

/* For each key that is set, an aa{sv} of "value", "origin" and for a limit, "number". It also has "files", the
 * paths that were read. Each fault is added to problems, and then the result is NULL. */
GVariant *policy_read(const char *path, GPtrArray *problems);
