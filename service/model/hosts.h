/* The tally of where a sandbox has tried to connect, for `net` and `policy suggest`. */
#pragma once

#include "service/model/sandbox.h"

/* The host of the row for all that have no room of their own. */
#define OTHER_HOSTS "(others)"

/* event has verdict, host, port, protocol, and may have reason and address. */
void hosts_count(Sandbox *sandbox, GVariant *event);
void hosts_count_bytes(Sandbox *sandbox, const char *host, guint16 port, guint64 sent, guint64 received);
/* A floating aa{sv}, sorted by host; also what the record keeps. */
GVariant *hosts_describe(Sandbox *sandbox);
