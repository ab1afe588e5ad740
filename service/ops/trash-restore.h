/* Makes a stopped sandbox of an entry of the trash. It is admitted like a new one, and has a new ID. */
#pragma once

#include "service/model/request.h"

/* Takes the caller's latest entry of that name, or the one with that ID. The request's "name" is the new one's. */
Sandbox *trash_restore(const char *name, const Request *request, GPtrArray *notices, GError **error);
