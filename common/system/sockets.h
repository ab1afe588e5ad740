/* Which programs listen in this network namespace, and which one made a connection. */
#pragma once

#include "common/base/dict.h"

/* Dictionaries of "address", "port", "program" and "command". They are for the sockets that listen, unless wanted has
 * a "source-port", or an address that was "dialled" and its "port". Only the processes count that are in the
 * cgroup.procs files which match the pattern. */
GPtrArray *sockets_find(const char *pattern, GVariant *wanted);
