/* The jobs of sandbox-files. */
#pragma once

#include "common/base/util.h"

/* The halves of `sandboxctl cp`, joined by a tar stream whose one top-level entry is name. "." stands for a folder's
 * contents. */
bool job_pack(const char *path, const char *name, GError **error);
bool job_unpack(const char *path, const char *name, GError **error);
/* Writes "EVENT PATH" records, each ended by a NUL, until path is gone. The client escapes them. */
bool job_watch(const char *path, GError **error);
bool job_events(const char *folder, const char *reach, GError **error);
bool job_connect(const char *address, GError **error);

/* For `sandboxctl agent`. Reads a dictionary from stdin, and prints a line for each file that it could not update. */
bool job_furnish(GError **error);
/* The first prints, a line each, the addresses that the second sends to the socket of that name. */
bool job_browser(const char *name, GError **error);
bool job_browse(const char *name, const char *url, GError **error);
/* Keeps stdin as an image that the user has pasted, and prints its path. The second stands in for xclip and wl-paste.
 */
bool job_paste(GError **error);
int job_clipboard(char **argv);

/* Runs a line for the shell again and again, until we are told to end. Returns its last status. */
int job_service(const char *line);

/* mount, if not -1, is a read-only mount of its own, which it takes, in place of source. */
bool job_archive(const char *source, int mount, const char *target, guint64 *size, GError **error);
bool job_restore(const char *source, const char *target, GError **error);
