/* Device nodes that a sandbox is given. All of this runs with the user's own rights. */
#pragma once

#include "common/base/dict.h"

#define DEVICES_LIMIT 64

/* An O_PATH descriptor, if path has no link, the user can open it, and it is not one that a sandbox has of its own. */
int device_open(const char *path, GError **error);
/* The nodes for rendering and computing that the user can open now. Those that drive a display are not among them. */
GPtrArray *gpus_find(void);
/* What systemd's DeviceAllow= takes for it, which has nothing to resolve again. */
char *device_number_path(int device);
