#include "helpers/trees/views.h"

#include "common/base/path.h"
#include "common/system/mount.h"
#include "common/trees/folder.h"
#include "common/trees/overlay.h"
#include "helpers/trees/jobs.h"

#include <linux/magic.h>
#include <linux/openat2.h>
#include <sched.h>
#include <sys/vfs.h>

#define TREE_NONE ((Tree){.base.fd = -1, .seen.fd = -1, .writable = -1})

static uid_t owner_of(GVariant *request) {
    g_autoptr(GVariant) user = dict_child(request, "user");
    return (uid_t)dict_number(user, "uid");
}

static bool scratch_make(GVariant *request, GError **error) {
    g_autofree char *options = g_strdup_printf("mode=700,uid=%u", owner_of(request));
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
        mount("sandboxd", SCRATCH, "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, options) < 0 ||
        mkdir(SCRATCH_EMPTY, 0) < 0 || chmod(SCRATCH_EMPTY, 0555) < 0 || mkdir(SCRATCH_FILES, 0700) < 0 ||
        chown(SCRATCH_FILES, owner_of(request), (gid_t)-1) < 0)
        return error_errno(error, "cannot make a scratch folder");
    return true;
}

static bool view_open(View *view, GVariant *layers, const char *name, GError **error) {
    view->fd = overlay_open(layers, false, error);
    if (view->fd < 0)
        return false;
    view->path = g_build_filename(SCRATCH, name, NULL);
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_NOSYMFOLLOW | MOUNT_ATTR_NOEXEC};
    if (mount_setattr(view->fd, "", AT_EMPTY_PATH, &attributes, sizeof attributes) < 0 || mkdir(view->path, 0700) < 0 ||
        move_mount(view->fd, "", AT_FDCWD, view->path, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return error_errno(error, "cannot attach the workspace's layers");
    return true;
}

static bool tree_mount(Tree *tree, GVariant *request, const char *old_key, const char *new_key, GError **error) {
    g_autoptr(GVariant) old = dict_child(request, old_key);
    g_autoptr(GVariant) new = dict_child(request, new_key);
    if (!dict_has(request, old_key))
        return true;
    tree->real = g_strdup(dict_string(old, "path"));
    if (!view_open(&tree->base, old, old_key, error) || !view_open(&tree->seen, new, new_key, error))
        return false;
    tree->hints = hints_collect(old, new, dict_flag(request, "only-old") ? tree->base.fd : -1, error);
    return tree->hints != NULL;
}

/* A running sandbox has the one writable mount of its upper layer. An id of 0 stands for any. */
static int live_open(int root, const char *path, guint64 id, GError **error) {
    auto_fd int top = file_open(root, path, O_PATH | O_DIRECTORY, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
    struct statfs st;
    if (top >= 0 && fstatfs(top, &st) == 0 && st.f_type == OVERLAYFS_SUPER_MAGIC && (id == 0 || mount_id(top) == id))
        return fd_steal(&top);
    error_format(error, ERROR_BUSY, "the workspace has been moved inside the sandbox: stop the sandbox first");
    return -1;
}

static bool tree_unlock(Tree *tree, GVariant *request, const char *key, int root, guint64 id, GError **error) {
    g_autoptr(GVariant) layers = dict_child(request, key);
    if (!tree->real)
        return true;
    tree->writable = root >= 0 ? live_open(root, tree->real, id, error) : overlay_open(layers, true, error);
    return tree->writable >= 0;
}

/* The daemon deletes the draft of the next base, and this with it. */
static bool scratch_put_on_disk(GVariant *request, const char *draft, GError **error) {
    g_autofree char *folder = g_build_filename(draft, "scratch", NULL);
    if (mkdir(folder, 0700) < 0 || chown(folder, owner_of(request), (gid_t)-1) < 0 ||
        mount(folder, SCRATCH_FILES, NULL, MS_BIND, NULL) < 0 ||
        mount(NULL, SCRATCH_FILES, NULL, MS_BIND | MS_REMOUNT | MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return error_errno(error, "cannot make a scratch folder");
    return true;
}

static bool next_open(Views *views, GVariant *request, GError **error) {
    g_autoptr(GVariant) next = dict_child(request, "next");
    if (!dict_has(request, "next"))
        return true;
    g_autofree char *data = g_build_filename(dict_string(next, "upper"), "data", NULL);
    if (dict_has(next, "continues") && !layer_duplicate(dict_string(next, "continues"), data, error))
        return false;
    views->next = overlay_open(next, true, error);
    if (views->next < 0)
        return false;
    return scratch_put_on_disk(request, dict_string(next, "upper"), error);
}

bool views_open(Views *views, Wire *request, bool writable, GError **error) {
    GVariant *body = request->body;
    auto_fd int root = wire_take_fd(request, "root");
    *views = (Views){TREE_NONE, TREE_NONE, -1};
    views->git.is_git = true;
    if (!scratch_make(body, error) || !tree_mount(&views->work, body, "old", "new", error) ||
        !tree_mount(&views->git, body, "old-git", "new-git", error) || !next_open(views, body, error))
        return false;
    if (!writable)
        return true;
    /* Volumes are mounted in a running sandbox's workspace, and a diff never shows them. */
    if (root >= 0)
        mounts_fence();
    if (!tree_unlock(&views->work, body, "new", root, dict_number(body, "mount-id"), error))
        return false;
    return tree_unlock(&views->git, body, "new-git", root, 0, error);
}

static void tree_clear(Tree *tree) {
    g_free(tree->real);
    g_free(tree->base.path);
    g_free(tree->seen.path);
    fd_close(&tree->base.fd);
    fd_close(&tree->seen.fd);
    fd_close(&tree->writable);
    g_clear_pointer(&tree->hints, hint_free);
}

void views_clear(Views *views) {
    tree_clear(&views->work);
    tree_clear(&views->git);
    fd_close(&views->next);
}

const Tree *views_locate(const Views *views, const char *path, const char **rest) {
    const Tree *tree = path_within(path, views->work.real)                     ? &views->work
                       : views->git.real && path_within(path, views->git.real) ? &views->git
                                                                               : NULL;
    if (tree)
        *rest = path + MIN(strlen(path), strlen(tree->real) + 1);
    return tree;
}

bool view_has(int view, const char *folder, const char *name) {
    g_autofree char *path = path_join(folder, name);
    auto_fd int thing = tree_open(view, path, O_PATH | O_NOFOLLOW);
    return thing >= 0;
}
