/* The guest's end of the connections that travel over the channel: see helpers/init/vm/ports.h. */
#pragma once

#include "common/base/dict.h"

/* Listens where programs expect the ssh agent. */
bool ports_begin(GError **error);
/* Listens on these "ports" of the guest's loopback, and no longer on others. */
void ports_forward(GVariant *message);
/* Connects a "flow" to a "port" of the guest's loopback. */
bool ports_connect(GVariant *message, GError **error);
void ports_prepare(void);
void ports_dispatch(void);
