/* The hooks and git settings that a sandbox with a directly shared workspace has written, and the host doesn't have.
 * The caller holds the sandbox's lock. */
#pragma once

#include "common/protocol/wire.h"
#include "service/model/request.h"
bool private_is_empty(const Sandbox *sandbox);
/* Runs "diff", "apply" or "discard" on them. Sinks extra, whose keys go into the request. request may be NULL. */
GVariant *private_job_run(Sandbox *sandbox, const Request *request, const char *action, GVariant *extra, const Fds *fds,
                          GError **error);
