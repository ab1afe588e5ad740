/* The source of programs in a virtual machine. The kernel's process connector tells of each fork, exec and exit in
 * their order, but gives only PIDs. So an exec, and all after it, waits for its audit record, which follows shortly. */
#pragma once

#include "helpers/vm-agent/programs.h"

extern const ProgramSource connector_source;
