/* What `ps` needs to know of services. */
#pragma once

#include "common/base/dict.h"

/* If process is a service that waits for its next run, the floating status of its last; otherwise NULL. */
GVariant *service_status_if_waiting(GVariant *sandbox, GVariant *process);
