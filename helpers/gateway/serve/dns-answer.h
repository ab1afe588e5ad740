/* What the sandbox is told for each lookup. */
#pragma once

#include "helpers/gateway/serve/dns-message.h"

/* Whether the answer may have to wait for the host's resolver, or for the owner. */
bool dns_answer_is_slow(const DnsQuestion *question);
/* Fills in a zeroed answer, and reports a refusal. */
void dns_answer_find(const DnsQuestion *question, DnsAnswer *answer);
