/* What runs by itself at each start: the plan's services, and then its OnStart= lines. Each is a detached command whose
 * description has "service". A program inside restarts a service (helpers/files/service.c), so that goes on without the
 * daemon, and the service keeps one ID and one log. */
#pragma once

#include "service/model/sandbox.h"

/* Soon makes what runs in a running sandbox agree with its plan. It doesn't wait. */
void services_sync(Sandbox *sandbox);
/* Waits for that, and a while for OnStart=. The caller doesn't hold the lock. notices may be NULL. */
void services_await(Sandbox *sandbox, GPtrArray *notices);
/* Ends a service, if it runs. The caller holds the lock. */
void service_end_locked(Sandbox *sandbox, const char *name);
/* Whether it has services, and nothing else runs. */
bool services_run_alone(const Sandbox *sandbox);
/* Whether they are so new that a port may yet get its server. */
bool services_may_listen_soon(const Sandbox *sandbox);
