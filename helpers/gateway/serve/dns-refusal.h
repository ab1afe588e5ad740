/* Tells the daemon of the lookups that were refused. */
#pragma once

#include "common/base/util.h"

/* In a flood of refusals, it waits. */
void dns_refusal_report(const char *name, guint16 type, const char *reason);
