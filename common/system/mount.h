/* Mounts as descriptors: made in one place, attached in another, with no path resolved twice. */
#pragma once

#include "common/base/util.h"

#include <sys/mount.h>

/* A detached, private, nosuid copy of what fd refers to, with everything mounted below it. attributes adds
 * MOUNT_ATTR_ flags; none is ever cleared. Returns -1 with errno on failure. */
int mount_clone(int fd, uint64_t attributes);
/* A detached mount of a file system that needs no options, such as proc. Returns -1 with errno on failure. */
int mount_new(const char *type, unsigned attributes);
/* Sets an option in what fsopen() returned. With a value of NULL, it is a flag. */
bool mount_set_option(int context, const char *key, const char *value);
/* Gives a detached mount the IDs of a user namespace; with -1, does nothing. */
bool mount_map_ids(int mount, int namespace, GError **error);
/* Call this before entering a sandbox's root, where no library must find anything to load. */
void mount_prepare_to_enter(void);
/* Attaches a detached mount on an opened target. */
bool mount_move(int mount, int target);
/* 0 on failure. */
guint64 mount_id(int fd);

/* The mounts that belong to the sandbox alone. Mount points are made only on these, never in a user's folders. */
typedef struct {
    int root;
    GArray *ids; /* of guint64 */
    uid_t uid;   /* a new mount point in one of the owner's folders becomes the owner's */
    gid_t gid;
} MountTree;

bool mount_tree_owns(const MountTree *tree, int fd);
/* Opens path below folder with O_PATH, without following any link. */
int mount_tree_find(const MountTree *tree, int folder, const char *path, int flags);
/* Opens path below the tree's root without following any link, making what is missing. */
int mount_point_open(const MountTree *tree, const char *path, bool folder, GError **error);
bool mount_attach(const MountTree *tree, const char *path, int mount, GError **error);

/* Whether it shows kernel objects: proc, sysfs, cgroup, devices and the like. */
bool mount_type_is_kernel(const char *type);
bool mount_is_kernel(int fd);
/* Fails if a mount below folder, other than a sandbox's own /proc, /sys and /dev, shows kernel objects. A clone can be
 * checked only once it is attached. The error names it without prefix. */
bool mount_check_shared(const char *folder, const char *prefix, GError **error);
/* Also for a user's FUSE mount, which tells root nothing, not even its type. Needs this process's /proc. */
bool mount_is_folder(int mount);
