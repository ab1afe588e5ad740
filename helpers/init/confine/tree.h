/* The steps by which a new root is filled. It lies at or below STAGE until it is entered. */
#pragma once

#include "common/system/mount.h"

#define STAGE RUN_FOLDER
#define OWN_FOLDER "/.sandbox"

/* Counts a mount as one in which mount points may be made. */
void tree_adopt(MountTree *tree, int fd);
bool root_mount_new(MountTree *tree, const char *type, const char *path, unsigned long flags, const char *options,
                    GError **error);
/* Mounts source, a path outside the new root, read-only at path inside it. */
bool root_bind(const MountTree *tree, const char *source, const char *path, uint64_t attributes, GError **error);
/* Covers a file or folder with an empty one. What doesn't exist is left alone. */
bool root_hide(const MountTree *tree, const char *path, GError **error);
/* file has a "path" and a "text". Sets errno on failure. */
bool file_create(int root, GVariant *file);

/* The plan's files, and the links that every root has. */
bool files_build(const MountTree *tree, GVariant *plan, GError **error);
/* What root_hide() and the guard cover things with. The file is only for the former, which uses that of STAGE. */
bool blanks_build(const MountTree *tree, GError **error);
bool blank_file_remove(const MountTree *tree, GError **error);
/* /run, /tmp and /var/tmp. */
bool scratch_build(MountTree *tree, GError **error);
/* The links in the host's root, such as /bin or Silverblue's /home, that lead to a folder that the sandbox has. */
bool top_links_copy(const MountTree *tree, GError **error);
/* /proc, /dev and /sys. */
bool kernel_views_build(MountTree *tree, GVariant *extras, GError **error);
/* The public part of /etc. */
bool public_files_build(const MountTree *tree, GError **error);
