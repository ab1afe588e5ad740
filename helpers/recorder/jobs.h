/* The jobs of sandbox-recorder, and their root step. The table in main.c says whom each runs as. */
#pragma once

#include "common/system/dispatch.h"

GVariant *job_load(JobContext *job, GError **error);

bool root_read_programs(JobContext *job, GError **error);
GVariant *job_list(JobContext *job, GError **error);
GVariant *job_running(JobContext *job, GError **error);
