/* The sandbox's network namespace, as seen from inside. */
#pragma once

#include "common/base/util.h"

/* Gives it addresses and routes on an interface that leads nowhere, permits ping, and subscribes to the ruleset's log
 * of rejected packets. Returns that subscription's socket, or -1. Needs CAP_NET_ADMIN and CAP_SYS_ADMIN. */
int netns_setup(GError **error);
/* Passes each logged packet to the daemon. */
void netns_report_blocked(int log);
