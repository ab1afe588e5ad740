/* The jobs of sandbox-trees. Each gets the daemon's request and returns the body of the reply, or NULL. Each opens
 * what it needs as root; those that read a file's contents for meaning then become the owner for good. */
#pragma once

#include "common/protocol/wire.h"

/* Making layers. */
GVariant *job_freeze(Wire *request, GError **error);
GVariant *job_capture(Wire *request, GError **error);
GVariant *job_view(Wire *request, GError **error);
/* Reviewing. */
GVariant *job_diff(Wire *request, GError **error);
GVariant *job_stage(Wire *request, GError **error);
GVariant *job_play(Wire *request, GError **error);
GVariant *job_sync(Wire *request, GError **error);
GVariant *job_discard(Wire *request, GError **error);
GVariant *job_rebuild(Wire *request, GError **error);
/* Brings the sandbox's commits into the project. */
GVariant *job_export(Wire *request, GError **error);
/* Whether the base "moves" with the sandbox's HEAD, as git/base.h explains. With "next", it does so. */
GVariant *job_follow(Wire *request, GError **error);
/* Which "changes" of risky files come only from a move of HEAD since the "baseline". */
GVariant *job_switched(Wire *request, GError **error);
/* The "action" diff, apply or discard, on a sandbox's private "store". */
GVariant *job_held(Wire *request, GError **error);

/* Returns once the process is the request's "user". */
bool owner_become(Wire *request, GError **error);
/* A folder of the owner's, by a path without links. */
int real_open(const char *path, GError **error);
/* An exact copy of a raw layer into a new folder. */
bool layer_duplicate(const char *source, const char *target, GError **error);
