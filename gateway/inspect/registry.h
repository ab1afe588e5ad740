/* A registry's login, which stays outside unless it is lent. */
#pragma once

#include "common/web-verdict.h"

/* The target with the key in the place of ADDRESS_TOKEN; NULL unless the request reads from below the place in a
 * registry's address at which the owner's has a token. */
char *registry_put_key(const Rules *rules, const WebRequest *request, const char *target, const char *key);
/* The reason to report if a registry's answer to a request without a login may mean that it wants one; else NULL. */
const char *registry_lack(const Rules *rules, const WebRequest *request, unsigned status);
