/* Volumes: named folders of one user that outlast sandboxes, and that several can share. */
#pragma once

#include "service/model/sandbox.h"

char *volume_path(uid_t owner, const char *name);
bool volume_create(uid_t owner, const char *name, GError **error);
bool volume_remove(uid_t owner, const char *name, GError **error);
/* A floating aa{sv} of name and sandboxes. */
GVariant *volumes_describe(uid_t owner);
/* Adds source, path and writable for each volume that the sandbox uses. */
bool volumes_collect(uid_t owner, const Plan *plan, GPtrArray *stored, GError **error);
/* A volume with :owners is where a server keeps its data, and a lock file there means nothing in another sandbox. So
 * one that starts programs by itself may not start while another has such a volume of its. */
bool volumes_check_free(const Sandbox *sandbox, GError **error);
/* The same check, once in each run. It holds off other sandboxes while this one is still starting. */
bool volumes_take(Sandbox *sandbox, GError **error);
