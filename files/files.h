/* The jobs of sandbox-files. */
#pragma once

#include "common/util.h"

#define DAEMON_FD 3

/* The halves of `sandboxctl cp`, joined by a tar stream whose one top-level entry is name. "." stands for a folder's
 * contents. */
bool job_pack(const char *path, const char *name, GError **error);
bool job_unpack(const char *path, const char *name, GError **error);
/* Writes "EVENT PATH" records, each ended by a NUL, until path is gone. The client escapes them. */
bool job_watch(const char *path, GError **error);

bool job_archive(const char *source, const char *target, guint64 *size, GError **error);
bool job_restore(const char *source, const char *target, GError **error);
