/* The jobs of sandbox-checkpoint and sandbox-undo. Each request has the folder's "store", its "workspace" and
 * "project", the "user", the kept "states" from oldest to newest, and the number of the next "pack". */
#pragma once

#include "common/system/dispatch.h"

/* Frees what no kept state needs, and gives the "size" of the rest. */
GVariant *job_collect(JobContext *job, GError **error);
/* Gives the states that are "damaged" in a pack from "unsynced" on. */
GVariant *job_verify(JobContext *job, GError **error);
/* Finds the last of the "candidates" that differs from the present in "paths", and gives its "index" and the "changes"
 * that an undo would make. It also stops at one from which only uncovered files have gone: then "differs" is false. */
GVariant *job_plan(JobContext *job, GError **error);
/* Changes "paths" from the newest state, which is the present, to the state "target". */
GVariant *job_restore(JobContext *job, GError **error);
/* Lists what has changed in "paths" from the state "since", and writes a patch to "out". */
GVariant *job_diff(JobContext *job, GError **error);
