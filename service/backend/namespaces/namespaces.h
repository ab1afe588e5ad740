/* The back end that shares the host's kernel. A sandbox is a transient service whose main process, sandbox-init, makes
 * the namespaces and forks every command. Each command has a scope in the sandbox's work slice. */
#pragma once

#include "service/backend/backend.h"

extern const Backend namespaces_backend;
