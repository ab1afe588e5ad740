/* Serves a gateway's requests for its sandbox's secrets and ssh keys, and logs their use. */
#pragma once

#include "service/model/sandbox.h"

/* Both return the body of the reply, and wait. */
GVariant *use_lend_secret(Sandbox *sandbox, GVariant *request, Fds *fds, GError **error);
GVariant *use_ask_agent(Sandbox *sandbox, GVariant *request, GError **error);
/* The gateway's "use". False if it came faster than a gateway lets them through. */
bool use_record(Sandbox *sandbox, GVariant *report);
