/* The back end that runs commands on gVisor's kernel. It has a guest's agent, as a virtual machine has. Its files,
 * network and memory are the host's, as with namespaces. */
#pragma once

#include "service/backend/backend.h"

const Backend *gvisor_backend(void);
