/* A sandbox's published ports. Its gateway holds the listeners; the daemon remembers which host port each got. */
#pragma once

#include "service/sandbox.h"

bool ports_any(const Sandbox *sandbox);
/* For the gateway: a floating aa{sv} of "port", "host-port" and "last". */
GVariant *ports_wanted(const Sandbox *sandbox);
/* The gateway's "applied". */
void ports_record(Sandbox *sandbox, GVariant *report);
/* Fails if that port, or with 0 any, could not be bound. */
bool ports_verify(const Sandbox *sandbox, guint16 port, GError **error);
/* The published ports, and with listening, which waits, also the others that have a server. A floating aa{sv}. */
GVariant *ports_describe(Sandbox *sandbox, bool listening);
