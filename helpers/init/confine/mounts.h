/* The detached mounts that the daemon has passed, until the root is ready for them. */
#pragma once

#include "common/system/mount.h"

/* about has the mount's "path", and may have a ScreenKind in "screen". "own" marks the sandbox's private home, and
 * "blank" another mount in which mount points may be made. With a virtual machine, "outer" marks one for QEMU's root,
 * and "system" one that lies under the guest's overlay. */
void mounts_add(GVariant *about, int mount);
/* The mount of an image, whose path is "/"; -1 with errno if there is none. */
int mounts_take_image(void);
/* Attaches those for QEMU's root. */
bool mounts_attach_outer(MountTree *tree, GError **error);
/* Attaches all others. outer is QEMU's root, or NULL if there is no virtual machine. With the plan's "no-workspace",
 * it adds OWN_WORKSPACE and HOME_ALIAS. */
bool mounts_attach(MountTree *tree, const MountTree *outer, GVariant *plan, GError **error);
/* The mount ID of the private home. */
guint64 mounts_home_id(void);
