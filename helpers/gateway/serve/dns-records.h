/* Records other than addresses, such as SRV and TXT, which only the host's resolver knows. The sandbox's query is never
 * passed on. The gateway makes its own, from the type and an allowed name in lower case. */
#pragma once

#include "helpers/gateway/serve/dns-message.h"

/* What follows the labels that name a service: db.example for _mongodb._tcp.db.example. */
const char *dns_service_host(const char *name);
/* For a type that dns_type_is_copied(). name is the question's, normalised. It waits. */
void dns_records_find(const char *name, const DnsQuestion *question, DnsAnswer *answer);
