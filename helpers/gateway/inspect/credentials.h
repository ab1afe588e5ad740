/* The credentials in a request to a secret's host. */
#pragma once

#include "helpers/gateway/inspect/head.h"
#include "helpers/gateway/inspect/scrub.h"
#include "helpers/gateway/inspect/secrets.h"

bool field_is_credential(const char *name);
/* Adds each of secrets whose placeholder the request carries to used. If it carries any other credential, this returns
 * where: a header's name, or "query". */
const char *credentials_check(const Head *request, GPtrArray *secrets, GPtrArray *used);
/* Puts in the values. An echo of a Basic header will be turned back into the one that came. */
void credentials_swap(Head *request, GPtrArray *secrets, Scrubber *scrubber);
