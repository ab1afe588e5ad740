/* Some VPNs and proxies, such as Clash, Surge and sing-box, answer every lookup with an address that they make up in
 * 198.18.0.0/15, and resolve the name themselves when a connection to that address comes. Elsewhere the range may be a
 * real private network, into which a name's owner could point the name. So it counts as such a VPN's only while the
 * host's resolver also makes up an address for a name that nobody can create. */
#pragma once

#include "common/rules/address.h"

#define FAKE_IP_PROBE "fake-ip-probe.example.com."

/* Whether a name's answers give a reason to look up FAKE_IP_PROBE. */
bool fake_ip_is_suspected(const GArray *answers);
/* Whether every answer comes from the same VPN as those for the probe, which may be NULL. If so, it leaves only those
 * for IPv4. */
bool fake_ip_confirm(GArray *answers, const GArray *probed);
