/* Adds, removes and restarts a sandbox's services by hand. */
#pragma once

#include "service/model/request.h"

/* The first and the last start the sandbox. A service that is added replaces any of its name. */
bool service_add(Sandbox *sandbox, const char *name, const Request *request, GPtrArray *notices, GError **error);
bool service_remove(Sandbox *sandbox, const char *name, const Request *request, GError **error);
bool service_restart(Sandbox *sandbox, const char *name, const Request *request, GPtrArray *notices, GError **error);
