/* A registry's login, which stays outside unless it is lent. */
#pragma once

#include "common/rules/web-verdict.h"
#include "helpers/gateway/inspect/head.h"
#include "helpers/gateway/inspect/scrub.h"
#include "helpers/gateway/inspect/secrets.h"

/* Which of the host's secrets goes in the place of ADDRESS_TOKEN; NULL unless the request reads from below the place in
 * a registry's address at which the owner's has a token. */
Secret *registry_path_secret(const Rules *rules, const WebRequest *request, const char *target, GPtrArray *secrets);
void registry_put_key(Head *request, const char *key, Scrubber *scrubber);
/* The reason to report if a registry's answer to a request without a login may mean that it wants one; else NULL. */
const char *registry_lack(const Rules *rules, const WebRequest *request, unsigned status);
