/* Tells the daemon of the lookups that were refused. */
#pragma once

#include "helpers/gateway/serve/dns-message.h"

/* In a flood of refusals, it waits. */
void dns_refusal_report(const char *name, const DnsQuestion *question, const char *reason);
