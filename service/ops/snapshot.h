/* Snapshots of a sandbox's home, reviewed workspace and memory, and homes that are saved for a template. */
#pragma once

#include "service/model/request.h"

/* As the options "label" and "memory" ask. Returns the snapshot's description, with any "notices". */
GVariant *snapshot_take(Sandbox *sandbox, const Request *request, GError **error);
/* Keeps the present state as a snapshot first, and returns that one's description. The option "cold" leaves any
 * memory out. */
GVariant *snapshot_restore(Sandbox *sandbox, const char *label, const Request *request, GError **error);
bool snapshot_remove(Sandbox *sandbox, const char *label, const Caller *caller, GError **error);
/* A floating aa{sv}, oldest first. */
GVariant *snapshots_describe(const Sandbox *sandbox);
/* A reference. */
Snapshot *snapshot_find(const Sandbox *sandbox, const char *label, GError **error);

bool home_save(Sandbox *sandbox, const char *name, const Caller *caller, GError **error);
bool home_forget(uid_t owner, const char *name, GError **error);
/* The pin of a saved home. */
GVariant *home_find(uid_t owner, const char *name, GError **error);
