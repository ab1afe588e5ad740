/* The jobs of sandbox-trees, and their root steps. The table in main.c says whom each runs as: a job that reads a
 * file's contents for meaning runs as the owner. A job that needs libgit2 starts it itself, which takes time. Only its
 * algorithms and its object database are used, and its start-up reads no setting that we obey. */
#pragma once

#include "common/system/dispatch.h"

/* Root steps. */
/* Makes the empty "target" of a freeze, and gives it to the owner. */
bool root_make_layer(JobContext *job, GError **error);
/* These leave the Views for review_begin(). The second is for a job that changes the sandbox's workspace. */
bool root_mount_views(JobContext *job, GError **error);
bool root_mount_writable_views(JobContext *job, GError **error);
bool root_open_private_store(JobContext *job, GError **error);

/* Making layers. */
GVariant *job_freeze(JobContext *job, GError **error);
GVariant *job_capture(JobContext *job, GError **error);
GVariant *job_capture_running(JobContext *job, GError **error);
GVariant *job_view(JobContext *job, GError **error);
/* Reviewing. */
GVariant *job_diff(JobContext *job, GError **error);
GVariant *job_stage(JobContext *job, GError **error);
GVariant *job_play(JobContext *job, GError **error);
GVariant *job_sync(JobContext *job, GError **error);
GVariant *job_discard(JobContext *job, GError **error);
GVariant *job_rebuild(JobContext *job, GError **error);
/* Brings the sandbox's commits into the project. */
GVariant *job_export(JobContext *job, GError **error);
/* Whether the base "moves" with the sandbox's HEAD, as git/base.h explains. With "next", it does so. */
GVariant *job_follow(JobContext *job, GError **error);
/* Which "changes" of risky files come only from a move of HEAD since the "baseline". */
GVariant *job_switched(JobContext *job, GError **error);
/* The "action" diff, apply or discard, on a sandbox's private "store". */
GVariant *job_held(JobContext *job, GError **error);

/* A folder of the owner's, by a path without links. */
int real_open(const char *path, GError **error);
/* An exact copy of a raw layer into a new folder. */
bool layer_duplicate(const char *source, const char *target, GError **error);
