/* Shares numbered pieces of work among threads. */
#pragma once

#include "common/base/util.h"

typedef void (*CrewFunc)(unsigned number, void *data);

/* Calls func for each number below count, and returns when all are done. Each thread takes share numbers in a row. The
 * caller is one of the threads, and the only one if there is just one share, or no other can be started. */
void crew_run(unsigned count, unsigned share, CrewFunc func, void *data);
