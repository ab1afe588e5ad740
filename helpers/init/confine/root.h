/* The sandbox's file system: a new root that holds only what is listed. With a virtual machine there are two, one in
 * the other: see common/protocol/vm.h. */
#pragma once

#include "common/base/util.h"

/* Builds the root with the mounts of mounts_add(), enters it and lets go of the host's tree. Needs root's privileges. A
 * user with a "block" has an image, and gets a user namespace. */
bool root_build(GVariant *plan, GVariant *user, GVariant *extras, int *namespace, GError **error);
/* Adds the plan's files and links to the home. base is where the commands' root lies, or "". Call it as the owner. */
void root_seed_home(GVariant *plan, const char *base);

/* The IDs of the mounts on which mount points may be made, as a floating at. */
GVariant *root_own_mounts(void);
bool root_owns_mount(guint64 id);
