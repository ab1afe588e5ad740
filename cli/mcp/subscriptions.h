/* subscriptions/listen. The tools never change, so a subscription carries no notification. It stays open all the same:
 * a client may take its end as a reason to listen again. */
#pragma once

#include "cli/rpc.h"

/* The IDs of the requests that are open. */
GPtrArray *subscriptions_new(void);
/* Acknowledges the request, or refuses it. */
void subscriptions_open(GPtrArray *subscriptions, Rpc *rpc, json_object *id, json_object *params);
void subscriptions_cancel(GPtrArray *subscriptions, json_object *id);
/* Answers each, which tells the client that the server ends in good order. */
void subscriptions_close(GPtrArray *subscriptions, Rpc *rpc);
