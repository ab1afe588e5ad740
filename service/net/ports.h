/* A sandbox's published ports. Its gateway holds the listeners; the daemon remembers which host port each got. */
#pragma once

#include "service/model/sandbox.h"

bool ports_any(const Sandbox *sandbox);
/* For the gateway: a floating aa{sv} of "port", "host-port" and "last". */
GVariant *ports_wanted(const Sandbox *sandbox);
/* The gateway's "applied". */
void ports_record(Sandbox *sandbox, GVariant *report);
/* Fails if the gateway won't be able to bind that port, as far as can be told without asking it. */
bool ports_foresee(const Sandbox *sandbox, guint16 port, GError **error);
/* Fails if that port, or with 0 any, is not bound even after another try, which waits. */
bool ports_verify(Sandbox *sandbox, guint16 port, GError **error);
/* The published ports, and with listening, which waits, also the others that have a server. A floating aa{sv}. */
GVariant *ports_describe(Sandbox *sandbox, bool listening);
