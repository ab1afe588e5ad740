/* The jobs of sandbox-planner. Each runs as the user whose "uid" the request has, and returns the body of the reply, or
 * NULL. */
#pragma once

#include "common/system/dispatch.h"

/* Planning a sandbox, or a part of one. */
GVariant *job_plan(JobContext *job, GError **error);
GVariant *job_rules(JobContext *job, GError **error);
GVariant *job_links(JobContext *job, GError **error);
GVariant *job_templates(JobContext *job, GError **error);
GVariant *job_project(JobContext *job, GError **error);
GVariant *job_copies(JobContext *job, GError **error);
/* Explaining a verdict. */
GVariant *job_resolve(JobContext *job, GError **error);
GVariant *job_explain_path(JobContext *job, GError **error);
/* The user's registries, ssh keys and known hosts. */
GVariant *job_secret_registry(JobContext *job, GError **error);
GVariant *job_ssh(JobContext *job, GError **error);
GVariant *job_known_hosts(JobContext *job, GError **error);
