/* Makes an existing sandbox follow its project's file, and the one at the top of its repository. Trusting a file, or
 * revoking that, works the plan out afresh, and what the owner has added or withdrawn in person stays so. Any other
 * change may be the sandbox's own doing, and only adds restrictions. */
#pragma once

#include "service/model/request.h"
#include "service/ops/planner.h"

/* project is the present state of those files, and of the owner's git settings, which it follows too. A failure
 * mostly adds a notice, so that the sandbox can still be used. */
bool replan_follow_project(Sandbox *sandbox, const Request *request, GVariant *project, GPtrArray *notices,
                           GError **error);
/* The planner's checked reply for the sandbox, as if it were made now for that workspace. */
Proposal *replan_ask(const Sandbox *sandbox, const Request *request, const char *workspace, GError **error);
/* Puts such a reply for a workspace that has moved in the record, without storing it. */
bool replan_adopt_moved(Sandbox *sandbox, const Proposal *proposal, const char *from, const char *to, GError **error);
/* Works the plan out afresh from that template. */
bool replan_change_template(Sandbox *sandbox, const Request *request, const char *template, GPtrArray *notices,
                            GError **error);
/* Puts a plan in the record, without storing it. While the sandbox lives, what is FIXED_WHILE_RUNNING is pending. */
void replan_put(Sandbox *sandbox, const Plan *plan);
/* Notes that the owner took away a rule of that kind, a "share" or a "service". */
void replan_withdraw(Sandbox *sandbox, const char *kind, const char *text);
/* Notes the folders that it can write to now. What it leaves there stays suspect after it has lost them. */
void replan_remember_writable(Sandbox *sandbox);
