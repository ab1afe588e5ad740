/* When a sandbox stops, is archived and is deleted. The deadlines follow from its record; systemd's timers only wake
 * us to look at them. */
#pragma once

#include "service/model/sandbox.h"

/* Makes the timers match the state. */
void timers_sync(Sandbox *sandbox);
/* The same for one that is up, without keeping its first command waiting. */
void timers_sync_soon(Sandbox *sandbox);
bool timers_clear(Sandbox *sandbox, GError **error);
/* Does what is due, in a fiber of its own. */
void timers_check(Sandbox *sandbox);
/* A floating dictionary of action and time; NULL if nothing is planned. */
GVariant *timers_describe_next(const Sandbox *sandbox);
