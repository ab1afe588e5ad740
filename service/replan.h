/* Works an existing sandbox's plan out again, when its project's file has changed or been trusted. What the owner has
 * added or withdrawn in person stays so. */
#pragma once

#include "service/request.h"

/* project is the file's present state. A failure only adds a notice: the sandbox stays as it was, and can be used. */
void replan_follow_project(Sandbox *sandbox, const Request *request, GVariant *project, GPtrArray *notices);
/* Notes that the owner took away a rule of that kind, or a "share". */
void replan_withdraw(Sandbox *sandbox, const char *kind, const char *text);
