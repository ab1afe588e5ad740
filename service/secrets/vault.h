/* Each user's stored secrets. An entry has name, hosts, variables, source, revision and sealed, which is what
 * systemd-creds made of the value or the command; a registry's also has registry and upload. */
#pragma once

#include "common/base/dict.h"

/* NULL if there is none. It lives until the next wait. One that can't be read has only name and problem. */
GVariant *vault_get(uid_t owner, const char *name);
/* Fails unless it is there, and usable. */
bool vault_check(uid_t owner, const char *name, GError **error);
/* Sorted by name. */
GPtrArray *vault_list(uid_t owner);
/* Both wait. */
bool vault_put(uid_t owner, GVariant *entry, GError **error);
bool vault_remove(uid_t owner, const char *name, GError **error);
