/* Which programs listen in this network namespace, and which one made a connection. */
#pragma once

#include "common/base/dict.h"

/* Dictionaries of "address", "port", "program" and "command": for the sockets that listen, or with a port, those that
 * connect from it. Only the processes count that are in the cgroup.procs files which match the pattern. */
GPtrArray *sockets_find(const char *pattern, guint64 source_port);
