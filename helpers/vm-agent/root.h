/* The guest's root: an overlay with the host's read-only export below, and the guest's disk above. */
#pragma once

#include "common/system/mount.h"

/* Builds it, and enters it. *damaged says that the disk holds no file system that could be mounted. */
bool root_build(GVariant *plan, bool *damaged, GError **error);
/* Where mount points may be made. Whatever the guest's root has left in their way is moved aside. */
const MountTree *root_tree(void);
/* Mounts source, with what is mounted below it, at path. */
bool root_bind(const char *source, const char *path, GError **error);
void root_sync(void);
/* Leaves the disk clean, and makes every later write wait for ever. */
void root_freeze(void);
