/* Describes sandboxes and snapshots in the form of E2B's API. */
#pragma once

#include "helpers/serve/box.h"
#include "helpers/serve/exchange.h"

/* What a client needs to use the sandbox, with its tokens. */
json_object *access_describe(const Exchange *exchange, GVariant *sandbox);
/* From its full description. */
json_object *info_describe(const Exchange *exchange, GVariant *sandbox);
/* Each replies with a page of those that the query asks for, unless it fails. */
bool sandboxes_list(Exchange *exchange, GError **error);
bool snapshots_list(Exchange *exchange, GError **error);
