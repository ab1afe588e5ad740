/* The sandbox's network namespace, as seen from inside. */
#pragma once

#include "common/base/util.h"

/* Checks that loopback is the only interface, routes everything to it, and subscribes to the ruleset's log of
 * rejected packets. Returns that subscription's socket, or -1. Needs CAP_NET_ADMIN. */
int netns_setup(GError **error);
/* Passes each logged packet to the daemon. */
void netns_report_blocked(int log);
