/* The sandbox's file system: a new root that holds only what is listed. */
#pragma once

#include "common/system/mount.h"

/* Keeps a detached mount until root_build(). about has its "path", and may have a ScreenKind in "screen". "own" marks
 * the sandbox's private home, and "blank" another mount in which mount points may be made. */
void root_add_mount(GVariant *about, int mount);
/* Builds the root, enters it and lets go of the host's tree. Needs root's privileges. A user with a "block" has an
 * image, whose mount has the path "/", and gets a user namespace. */
bool root_build(GVariant *plan, GVariant *user, GVariant *extras, int *namespace, GError **error);
/* Adds the plan's files and links to the home. Call it as the owner. */
void root_seed_home(GVariant *plan);

/* The IDs of the mounts on which mount points may be made, as a floating at. */
GVariant *root_own_mounts(void);

/* For the parts of the root. The new root is at STAGE until it is entered. */
#define STAGE RUN_FOLDER
bool root_mount_new(MountTree *tree, const char *type, const char *path, unsigned long flags, const char *options,
                    GError **error);
/* Mounts source, a path outside the new root, read-only at path inside it. */
bool root_bind(const MountTree *tree, const char *source, const char *path, uint64_t attributes, GError **error);
/* Covers a file or folder with an empty one. What doesn't exist is left alone. */
bool root_hide(const MountTree *tree, const char *path, GError **error);

/* /proc, /dev and /sys. */
bool kernel_views_build(MountTree *tree, GVariant *extras, GError **error);
/* The public part of /etc. */
bool public_files_build(const MountTree *tree, GError **error);
