/* What a sandbox with an image has beyond any other. Its mounts and network belong to the host's user namespace, so
 * nothing inside has a capability over them. Init and the commands are in a child of that, and root is in a grandchild,
 * which the owner may join. Every file of the root is hostile. */
#pragma once

#include "common/system/mount.h"

/* Mounts our programs, and the host's libraries and authorities, in /.sandbox. None of the hidden paths shows there. */
bool image_furnish(const MountTree *tree, GVariant *plan, GError **error);
/* Adds the host's modprobe, for a virtual machine. */
bool image_furnish_for_vm(const MountTree *tree, GError **error);
bool image_furnish_for_gvisor(const MountTree *tree, GError **error);
/* In the new root. Returns the commands' user namespace, or -1. */
int image_make_namespaces(const MountTree *tree, GVariant *user, GError **error);
/* For a child of init that has become the owner: gives it root's capabilities. */
bool image_join_root(void);
/* Adds the owner's account and the plan's files, with no more rights than root has inside. */
void image_write_files(GVariant *plan, GVariant *user);
