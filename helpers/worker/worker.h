/* The jobs of sandbox-worker. Each gets the daemon's request and returns the body of the reply, or NULL. */
#pragma once

#include "common/protocol/tasks.h"
#include "common/system/account.h"

#define WORKER_FD TASK_FD

GVariant *job_plan(Wire *request, GError **error);
GVariant *job_templates(Wire *request, GError **error);
GVariant *job_mount(Wire *request, GError **error);
GVariant *job_attach(Wire *request, GError **error);
GVariant *job_cover(Wire *request, GError **error);
GVariant *job_detach(Wire *request, GError **error);
GVariant *job_measure(Wire *request, GError **error);
GVariant *job_ruleset(Wire *request, GError **error);
GVariant *job_count_rejected(Wire *request, GError **error);
GVariant *job_rules(Wire *request, GError **error);
GVariant *job_links(Wire *request, GError **error);
GVariant *job_project(Wire *request, GError **error);
GVariant *job_resolve(Wire *request, GError **error);
GVariant *job_explain_path(Wire *request, GError **error);
GVariant *job_last_write(Wire *request, GError **error);
GVariant *job_sockets(Wire *request, GError **error);
GVariant *job_survey(Wire *request, GError **error);
GVariant *job_delete(Wire *request, GError **error);
GVariant *job_log(Wire *request, GError **error);
GVariant *job_secret_seal(Wire *request, GError **error);
GVariant *job_secret_read(Wire *request, GError **error);
GVariant *job_secret_registry(Wire *request, GError **error);
GVariant *job_ssh(Wire *request, GError **error);
GVariant *job_known_hosts(Wire *request, GError **error);

/* Fails, and says how to follow a move, if the workspace of the sandbox of that name is gone. Either may be NULL. Call
 * it as the owner. */
bool workspace_check_present(const char *workspace, const char *sandbox, GError **error);

/* Has the daemon move this process into the user's own slice, before it runs one of the user's programs. */
bool worker_enter_scope(void);
