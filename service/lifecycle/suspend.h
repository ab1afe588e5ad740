/* Suspending is a stop before which the memory is saved. Any start goes on from that. */
#pragma once

#include "service/model/sandbox.h"

bool sandbox_can_suspend(const Sandbox *sandbox);
/* The caller holds the lock, and is NULL for a timer. A failure leaves the sandbox as it was. notices may be NULL. */
bool sandbox_suspend_locked(Sandbox *sandbox, const Caller *caller, const char *reason, GPtrArray *notices,
                            GError **error);
