/* The signal Event. A broadcast would reach every user, so it goes to each of the owner's connections that asked. */
#pragma once

#include "service/bus/gate.h"

/* Lasts until the caller's connection closes, and replaces its earlier choice of events. */
bool events_subscribe(const Call *call, GError **error);
