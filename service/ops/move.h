/* Makes a sandbox follow its workspace to another folder. Its plan is worked out there as a new sandbox's would be,
 * and it keeps its home, its copy of the project, what its owner added, and every restriction that it had. */
#pragma once

#include "service/model/request.h"

/* The request's options are "workspace", "directory" and "caller-env". */
bool sandbox_move(Sandbox *sandbox, const Request *request, GPtrArray *notices, GError **error);
