/* The jobs of sandbox-worker, and their root steps. The table in main.c says whom each runs as. */
#pragma once

#include "common/system/dispatch.h"

/* Mounts. */
bool root_mount_storage(JobContext *job, GError **error);
GVariant *job_mount(JobContext *job, GError **error);
bool root_enter_sandbox(JobContext *job, GError **error);
GVariant *job_cover(JobContext *job, GError **error);
GVariant *job_attach(JobContext *job, GError **error);
GVariant *job_detach(JobContext *job, GError **error);

/* Files. */
bool root_open_private_store(JobContext *job, GError **error);
GVariant *job_survey(JobContext *job, GError **error);
bool root_begin_search(JobContext *job, GError **error);
GVariant *job_last_write(JobContext *job, GError **error);
GVariant *job_measure(JobContext *job, GError **error);
GVariant *job_keep_memory(JobContext *job, GError **error);
GVariant *job_delete(JobContext *job, GError **error);

/* A sandbox's network namespace. */
GVariant *job_ruleset(JobContext *job, GError **error);
GVariant *job_count_rejected(JobContext *job, GError **error);
GVariant *job_sockets(JobContext *job, GError **error);

/* Secrets. */
GVariant *job_secret_seal(JobContext *job, GError **error);
bool root_decrypt_secret(JobContext *job, GError **error);
GVariant *job_secret_value(JobContext *job, GError **error);
GVariant *job_secret_command(JobContext *job, GError **error);

/* The audit trail. */
GVariant *job_log(JobContext *job, GError **error);
