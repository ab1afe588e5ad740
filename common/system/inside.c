#include "common/system/inside.h"

#include "common/system/mount.h"

#include <linux/openat2.h>
#include <sched.h>

int root_enter(Wire *request, GError **error) {
    auto_fd int namespace = wire_take_fd(request, "namespace");
    mount_prepare_to_enter();
    g_autofree char *base = g_strconcat("/", dict_string(request->body, "base"), NULL);
    int root = setns(namespace, CLONE_NEWNS) < 0 ? -1 : file_open(AT_FDCWD, base, O_PATH, RESOLVE_NO_SYMLINKS);
    if (root < 0)
        error_format_errno(error, "cannot enter the sandbox's mount namespace");
    return root;
}

GArray *ids_new(int root) {
    guint64 id = mount_id(root);
    return g_array_append_val(g_array_new(false, false, sizeof(guint64)), id);
}

/* The root is read-only inside, so a mount point on it is made through a writable copy that only we hold. */
void root_prepare(int root, const char *path, bool folder) {
    auto_fd int copy = open_tree(root, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
    struct mount_attr writable = {.attr_clr = MOUNT_ATTR_RDONLY};
    g_autoptr(GArray) ids = ids_new(copy);
    auto_fd int existing = file_open(root, path, O_PATH, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
    if (existing < 0 && errno == ENOENT && mount_setattr(copy, "", AT_EMPTY_PATH, &writable, sizeof writable) == 0)
        existing = mount_point_open(&(MountTree){copy, ids, 0, 0}, path, folder, NULL);
}
