/* Gives an existing sandbox the git settings that its owner has now. */
#pragma once

#include "service/model/request.h"

/* hash is that of the present settings, or NULL if they can't all be read. Nothing happens to a sandbox that is up, and
 * a failure only adds a notice. */
void follow_git_settings(Sandbox *sandbox, const Request *request, const char *hash, GPtrArray *notices);
