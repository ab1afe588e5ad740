/* Makes an existing sandbox follow its project's file. Trusting the file, or revoking that, works the plan out afresh,
 * and what the owner has added or withdrawn in person stays so. Any other change may be the sandbox's own doing, and
 * only adds restrictions. */
#pragma once

#include "service/request.h"

/* project is the file's present state. A failure mostly adds a notice, so that the sandbox can still be used. */
bool replan_follow_project(Sandbox *sandbox, const Request *request, GVariant *project, GPtrArray *notices,
                           GError **error);
/* Notes that the owner took away a rule of that kind, or a "share". */
void replan_withdraw(Sandbox *sandbox, const char *kind, const char *text);
/* Notes the folders that it can write to now. What it leaves there stays suspect after it has lost them. */
void replan_remember_writable(Sandbox *sandbox);
