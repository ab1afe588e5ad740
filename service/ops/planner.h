/* Has a worker, as the user, work out what the user's options and files mean. */
#pragma once

#include "service/model/sandbox.h"
#include "service/model/workers.h"

/* Runs the job "plan", "rules", "project" or "templates". With options_only, "plan" only settles the options' spelling.
 */
GVariant *planner_ask(const char *job, const Caller *caller, GVariant *options, bool options_only, GError **error);
/* Makes a plan while polkit decides. Until it has allowed that, the worker runs no program. */
GVariant *planner_ask_ahead(const Caller *caller, GVariant *options, Permission *needed, GError **error);
/* The templates that the caller has, as aa{sv}. */
GVariant *templates_describe(const Caller *caller, GVariant *options, GError **error);
/* A plan comes from a process of the user's, so it is only a request. */
bool planner_check(GVariant *planned, uid_t owner, GVariant *options, GError **error);
/* A floating copy of origins in which each setting that options has, and the network mode, is the command line's. */
GVariant *origins_claim(GVariant *origins, GVariant *options);
/* What a sandbox of this user can write to, as a floating aay. Files there are not the user's word, and neither are
 * links. */
GVariant *planner_untrusted(uid_t owner);
