#include "common/trees/overlay.h"

#include "common/system/mount.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/xattr.h>

/* A mount without an upper layer needs two lower ones. */
#define EMPTY_LAYER "empty"

static int overlay_mount(const char *lower, const char *upper, const char *redirects, bool disposable, GError **error) {
    g_autofree char *data = upper ? g_build_filename(upper, "data", NULL) : NULL;
    g_autofree char *work = upper ? g_build_filename(upper, "work", NULL) : NULL;
    auto_fd int context = fsopen("overlay", FSOPEN_CLOEXEC);
    /* An index or metadata-only copies would tie an upper layer to the very inodes below it. */
    bool ready =
        context >= 0 && mount_set_option(context, "source", "sandboxd") &&
        mount_set_option(context, "lowerdir", lower) && mount_set_option(context, "redirect_dir", redirects) &&
        mount_set_option(context, "index", "off") && mount_set_option(context, "metacopy", "off") &&
        (!upper || (mount_set_option(context, "upperdir", data) && mount_set_option(context, "workdir", work))) &&
        (!disposable || mount_set_option(context, "volatile", NULL)) &&
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0;
    int mount = ready ? fsmount(context, FSMOUNT_CLOEXEC,
                                MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | (upper ? 0 : MOUNT_ATTR_RDONLY))
                      : -1;
    if (mount < 0)
        error_format_errno(error, "cannot mount an overlay (it needs the kernel's overlayfs, and " STATE_FOLDER
                                  " on a file system such as ext4, XFS or Btrfs)");
    return mount;
}

static bool attributes_inherit(const char *from, const char *to) {
    static char names[XATTR_LIST_MAX];
    static char value[XATTR_SIZE_MAX];
    ssize_t length = listxattr(from, names, sizeof names);
    for (const char *name = names; length > 0 && name < names + length; name += strlen(name) + 1) {
        if (!g_str_has_prefix(name, "user.") && !g_str_has_prefix(name, "system.posix_acl_"))
            continue;
        ssize_t size = getxattr(from, name, value, sizeof value);
        if (size < 0 || setxattr(to, name, value, (size_t)size, 0) < 0)
            return false;
    }
    return true;
}

/* An overlay's top folder is the upper layer's alone, so that begins like the one below: top, if it is a layer. */
static bool upper_prepare(const char *upper, const struct stat *like, const char *top, GError **error) {
    g_autofree char *draft = g_build_filename(upper, "data.new", NULL);
    g_autofree char *data = g_build_filename(upper, "data", NULL);
    g_autofree char *work = g_build_filename(upper, "work", NULL);
    if (g_mkdir_with_parents(work, 0700) == 0 &&
        (access(data, F_OK) == 0 ||
         (g_mkdir_with_parents(draft, 0700) == 0 && chown(draft, like->st_uid, like->st_gid) == 0 &&
          (!top || attributes_inherit(top, draft)) && chmod(draft, like->st_mode & 07777) == 0 &&
          utimensat(AT_FDCWD, draft, (struct timespec[]){like->st_atim, like->st_mtim}, 0) == 0 &&
          rename(draft, data) == 0)))
        return true;
    return error_errno(error, "cannot make %s", upper);
}

bool overlay_prepare(GVariant *view, GError **error) {
    g_auto(GStrv) layers = dict_strings(view, "layers");
    g_autofree char *top =
        layers[0] ? g_build_filename(dict_string(view, "store"), layers[g_strv_length(layers) - 1], NULL) : NULL;
    struct stat st;
    if (!top || stat(top, &st) < 0)
        return error_set(error, ERROR_FAILED, "the layer %s is missing", top ? top : "");
    if (!dict_has(view, "upper"))
        return true;
    return upper_prepare(dict_string(view, "upper"), &st, top, error);
}

int overlay_open(GVariant *view, bool writable, GError **error) {
    g_auto(GStrv) layers = dict_strings(view, "layers");
    const char *upper = dict_string(view, "upper");
    g_autofree char *data = upper && !writable ? g_build_filename(upper, "data", NULL) : NULL;
    if (!overlay_prepare(view, error))
        return -1;
    auto_fd int changes = data ? open(data, O_PATH | O_CLOEXEC) : -1;
    /* The kernel takes 256 bytes for all the layers, so their names are short and relative. */
    if (chdir(dict_string(view, "store")) < 0 || (mkdir(EMPTY_LAYER, 0755) < 0 && errno != EEXIST) ||
        (data && changes < 0)) {
        error_format_errno(error, "cannot open the layers");
        return -1;
    }
    g_autoptr(GString) lower = g_string_new(NULL);
    if (data)
        g_string_printf(lower, "/proc/self/fd/%d:", changes);
    for (unsigned i = g_strv_length(layers); i-- > 0;)
        g_string_append_printf(lower, "%s:", layers[i]);
    g_string_append(lower, EMPTY_LAYER);
    int mount = overlay_mount(lower->str, writable ? upper : NULL, writable ? "on" : "follow",
                              writable && dict_flag(view, "disposable"), error);
    (void)!chdir("/");
    return mount;
}

int overlay_cover(int lower, const char *upper, bool disposable, GError **error) {
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", lower);
    struct stat st = {0};
    fstat(lower, &st);
    /* The folder is the user's, so no redirect in it is believed. */
    return upper_prepare(upper, &st, NULL, error) ? overlay_mount(path, upper, "nofollow", disposable, error) : -1;
}

/* Older kernels take no detached mount as a layer, so this one is attached in a namespace that ends at once. */
int overlay_open_mapped(GVariant *view, int id_map, GError **error) {
    auto_fd int home = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    if (!overlay_prepare(view, error))
        return -1;
    if (home < 0 || unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0) {
        error_format_errno(error, "cannot make a namespace to mount the workspace in");
        return -1;
    }
    auto_fd int upper = open(dict_string(view, "upper"), O_PATH | O_CLOEXEC);
    auto_fd int mapped = mount_clone(upper, 0);
    bool ready = (mapped >= 0 && mount_map_ids(mapped, id_map, NULL) && mount_move(mapped, upper)) ||
                 error_errno(error, "a reviewed workspace with an image needs ID maps on " STATE_FOLDER);
    auto_fd int made = ready ? overlay_open(view, true, error) : -1;
    if (setns(home, CLONE_NEWNS) == 0 || made < 0)
        return fd_steal(&made);
    error_format_errno(error, "cannot return to the host's mounts");
    return -1;
}
