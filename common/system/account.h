/* A user's entry in the user database. Looking it up can block, so the daemon never does. */
#pragma once

#include "common/base/dict.h"

/* Looks up the request's "uid": a dictionary of uid, gid, groups, name, home and shell. The groups are the
 * request's "groups", which the bus vouches for, or else those of the user database. */
GVariant *account_lookup(GVariant *request, GError **error);
/* The request's "user", which the daemon has kept from an earlier lookup. */
GVariant *account_given(GVariant *request, GError **error);
/* The request's "user", with the groups that a lookup gives now. */
GVariant *account_refresh(GVariant *request, GError **error);
/* The sandbox's /etc/passwd and /etc/group, which name no other person. */
char *account_passwd(GVariant *user);
char *account_group(GVariant *user);
