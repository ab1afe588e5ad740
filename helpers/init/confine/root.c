#include "helpers/init/confine/root.h"

#include "common/base/dict.h"
#include "common/protocol/isolation.h"
#include "common/protocol/layout.h"
#include "common/protocol/vm.h"
#include "helpers/init/confine/image.h"
#include "helpers/init/confine/mounts.h"
#include "helpers/init/confine/tree.h"
#include "helpers/init/vm/shares.h"

#include <sys/syscall.h>

#define IMAGE_FIXED STRV(OWN_FOLDER, "/dev", "/sys")
#define TMPFS_OPTIONS "mode=755,size=8m"

static GArray *own_mounts;

/* Mounts an empty root or the image's at a place of the stage, and opens it. */
static bool tree_mount(MountTree *tree, const char *place, bool image, GError **error) {
    auto_fd int target = open(place, O_PATH | O_CLOEXEC);
    auto_fd int layers = image ? mounts_take_image() : -1;
    bool mounted = image ? layers >= 0 && mount_move(layers, target)
                         : mount("tmpfs", place, "tmpfs", MS_NOSUID | MS_NODEV, TMPFS_OPTIONS) == 0;
    if (!mounted)
        return error_errno(error, "cannot mount the new root");
    tree->root = open(place, O_PATH | O_CLOEXEC);
    tree_adopt(tree, tree->root);
    return true;
}

static void tree_close(MountTree *tree) {
    fd_close(&tree->root);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(MountTree, tree_close)

static MountTree tree_new(GArray *ids, GVariant *user) {
    return (MountTree){-1, ids, (uid_t)dict_number(user, "uid"), (gid_t)dict_number(user, "gid")};
}

/* The folders of the system come as mounts. */
static bool plain_fill(const MountTree *tree, GVariant *plan, GError **error) {
    if (!files_build(tree, plan, error) || !blanks_build(tree, error))
        return false;
    return public_files_build(tree, error);
}

/* An image's root is the sandbox's to change, so what is ours lies in mounts of its own. */
static bool image_fill(MountTree *tree, GError **error) {
    for (const char *const *path = IMAGE_FIXED; *path; path++)
        if (!root_mount_new(tree, "tmpfs", *path, MS_NODEV, "mode=755,size=1m", error))
            return false;
    return blanks_build(tree, error);
}

/* After the mounts, which these lie in or lead to. */
static bool tree_finish(const MountTree *tree, GVariant *plan, bool image, GError **error) {
    g_auto(GStrv) hidden = dict_strings(plan, "hide");
    for (char **path = hidden; *path; path++)
        if (!root_hide(tree, *path, error))
            return false;
    if (image)
        return true;
    return top_links_copy(tree, error);
}

static bool root_enter(const MountTree *tree, GError **error) {
    if (!blank_file_remove(tree, error))
        return false;
    mount_prepare_to_enter();
    if (fchdir(tree->root) != 0 || syscall(SYS_pivot_root, ".", ".") != 0 || umount2(".", MNT_DETACH) != 0 ||
        chdir("/") != 0)
        return error_errno(error, "cannot enter the new root");
    return true;
}

static bool tree_seal(const MountTree *tree, bool image, GError **error) {
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    const char *const *image_fixed = IMAGE_FIXED;
    const char *const *whole = STRV("/.");
    for (const char *const *path = image ? image_fixed : whole; *path; path++)
        if (mount_setattr(tree->root, *path + 1, AT_SYMLINK_NOFOLLOW, &read_only, sizeof read_only) < 0)
            return error_errno(error, "cannot make %s read-only", *path);
    return true;
}

static bool root_namespace_make(const MountTree *tree, GVariant *user, int *namespace, GError **error) {
    if (!dict_has(user, "block"))
        return true;
    *namespace = image_make_namespaces(tree, user, error);
    return *namespace >= 0;
}

/* The root in which commands run on the host's kernel. */
static bool direct_build(GVariant *plan, GVariant *user, GVariant *extras, int *namespace, GError **error) {
    bool image = dict_has(user, "block");
    g_auto(MountTree) tree = tree_new(own_mounts, user);
    if (!tree_mount(&tree, STAGE, image, error))
        return false;
    bool filled = image ? image_fill(&tree, error) && image_furnish(&tree, plan, error)
                        : plain_fill(&tree, plan, error) &&
                              root_bind(&tree, LIBEXEC_FOLDER "/sandbox-files", FILES_INSIDE, MOUNT_ATTR_NODEV, error);
    if (!filled || !kernel_views_build(&tree, extras, error) || !scratch_build(&tree, error))
        return false;
    if (!mounts_attach(&tree, NULL, plan, error) || !tree_finish(&tree, plan, image, error))
        return false;
    if (!root_enter(&tree, error) || !root_namespace_make(&tree, user, namespace, error))
        return false;
    return tree_seal(&tree, image, error);
}

/* QEMU's root, or runsc's: that of a sandbox with no share and no home. */
static bool outer_build(MountTree *outer, GVariant *plan, GVariant *extras, GError **error) {
    if (!tree_mount(outer, STAGE, false, error) || !plain_fill(outer, plan, error))
        return false;
    if (!root_bind(outer, LIBEXEC_FOLDER "/sandbox-vm", VM_LAUNCHER, MOUNT_ATTR_NODEV, error) ||
        !root_bind(outer, LIBEXEC_FOLDER "/sandbox-vm-agent", VM_AGENT, MOUNT_ATTR_NODEV, error))
        return false;
    if (!kernel_views_build(outer, extras, error) || !scratch_build(outer, error))
        return false;
    auto_fd int place = mount_point_open(outer, VM_ROOT, true, error);
    if (place < 0 || !mounts_attach_outer(outer, error))
        return false;
    return tree_finish(outer, plan, false, error);
}

/* What the guest sees. Its root can change all of that, so our programs run as they do in an image. The guard covers
 * files with /dev/null. */
static bool guest_build(MountTree *tree, const MountTree *outer, GVariant *plan, bool image, bool vm, GError **error) {
    if (!tree_mount(tree, STAGE VM_ROOT, image, error))
        return false;
    if (image ? !image_fill(tree, error) : !plain_fill(tree, plan, error))
        return false;
    if (!image_furnish(tree, plan, error) || !(vm ? image_furnish_for_vm : image_furnish_for_gvisor)(tree, error))
        return false;
    if (!root_bind(tree, "/dev/null", "/dev/null", MOUNT_ATTR_NODEV, error) || !scratch_build(tree, error))
        return false;
    if (!mounts_attach(tree, vm ? outer : NULL, plan, error) || !tree_finish(tree, plan, image, error))
        return false;
    return blank_file_remove(tree, error);
}

static bool virtual_build(GVariant *plan, GVariant *user, GVariant *extras, int *namespace, GError **error) {
    bool image = dict_has(user, "block");
    g_autoptr(GArray) outer_mounts = g_array_new(false, false, sizeof(guint64));
    g_auto(MountTree) outer = tree_new(outer_mounts, user);
    g_auto(MountTree) tree = tree_new(own_mounts, user);
    bool vm = dict_has(extras, "vm");
    if (!outer_build(&outer, plan, extras, error) || !guest_build(&tree, &outer, plan, image, vm, error))
        return false;
    if (!root_enter(&outer, error) || !root_namespace_make(&outer, user, namespace, error))
        return false;
    if (!tree_seal(&outer, false, error) || !tree_seal(&tree, image, error))
        return false;
    if (!mount_check_shared(VM_ROOT, VM_ROOT, error))
        return false;
    if (vm)
        return shares_begin(error);
    /* So that later mounts reach the gofer's copy. Every mount was private, so these peer groups are new. */
    if (mount(NULL, VM_ROOT, NULL, MS_REC | MS_SHARED, NULL) < 0)
        return error_errno(error, "cannot share the mounts with runsc");
    return true;
}

bool root_build(GVariant *plan, GVariant *user, GVariant *extras, int *namespace, GError **error) {
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_errno(error, "cannot make the mounts private");
    own_mounts = g_array_new(false, false, sizeof(guint64));
    if (!(isolation_of_extras(extras) == ISOLATION_NAMESPACES ? direct_build : virtual_build)(plan, user, extras,
                                                                                              namespace, error))
        return false;
    return mount_check_shared("/", "", error);
}

GVariant *root_own_mounts(void) {
    return g_variant_new_fixed_array(G_VARIANT_TYPE_UINT64, own_mounts->data, own_mounts->len, sizeof(guint64));
}

bool root_owns_mount(guint64 id) {
    for (unsigned i = 0; i < own_mounts->len; i++)
        if (g_array_index(own_mounts, guint64, i) == id)
            return true;
    return false;
}
