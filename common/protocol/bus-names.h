/* The names that the daemon has on the bus. */
#pragma once

#include "common/base/util.h"

#define BUS_NAME "org.sandboxd.Sandboxd1"
#define BUS_MANAGER_PATH "/org/sandboxd/Sandboxd1"
#define BUS_MANAGER "org.sandboxd.Manager1"
#define BUS_SANDBOX "org.sandboxd.Sandbox1"
#define BUS_PROCESS "org.sandboxd.Process1"
#define BUS_JOB "org.sandboxd.Job1"

const char *bus_error_name(const GError *error);
/* ERROR_FAILED for the errors of other services. */
ErrorCode bus_error_code(const char *name);
