/* Running a job of sandbox-trees on a reviewed workspace. The caller holds the sandbox's lock. */
#pragma once

#include "service/model/request.h"

/* Fails unless the workspace is reviewed, and no apply is half done. */
bool settled_check(const Sandbox *sandbox, GError **error);
/* For a job that sees the sandbox against its base. Sinks extra, whose keys go on top. request may be NULL. Floating;
 * NULL for bad paths. */
GVariant *review_job_request(const Sandbox *sandbox, const Request *request, GVariant *given, GError **error);
/* The caller holds the sandbox still. */
GVariant *review_job_run(Sandbox *sandbox, const Request *request, const char *job, GVariant *extra, const Fds *fds,
                         GError **error);
/* A diff for a description, which nobody should wait long for. NULL if it fails or takes too long. */
GVariant *review_job_glance(const Sandbox *sandbox, bool names_only);
/* For a job that writes into the sandbox's workspace. */
GVariant *review_job_write(Sandbox *sandbox, const Request *request, const char *job, GVariant *extra, GError **error);
/* Stores the record after the owner has worked on the sandbox, or goes back to before. */
bool review_commit(Sandbox *sandbox, const Record *before, GError **error);
/* From now on these commits, or other marks of git work, don't count as unapplied. */
void marks_add(Sandbox *sandbox, const char *const *marks);
/* The list of what diffs have shown to a person: see helpers/trees/shown.h. */
char *shown_path(const Sandbox *sandbox);
/* Fails for a workspace that is shared directly. */
bool reviewed_check(const Sandbox *sandbox, GError **error);
/* A request's "paths", relative to the workspace. Floating; NULL for one that lies outside. */
GVariant *paths_settle(const char *workspace, GVariant *options, GError **error);
