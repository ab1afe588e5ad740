/* Adds a mount to a running sandbox, or takes one away. Init can't, having dropped its privileges. This process joins
 * only the mount namespace, and from then on executes, loads and looks up nothing. */
#include "common/system/inside.h"
#include "common/system/mount.h"
#include "common/system/screen.h"
#include "helpers/worker/jobs.h"

#include <linux/openat2.h>
#include <sched.h>
#include <sys/stat.h>

/* Commands are running, so what is inside the clone is checked in a namespace of our own first. Returns a new clone. */
static int clone_check(int source, const char *path, GError **error) {
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("tmpfs", RUN_FOLDER, "tmpfs", 0, NULL) < 0) {
        error_format_errno(error, "cannot make a namespace to check the mount in");
        return -1;
    }
    auto_fd int stage = open(RUN_FOLDER, O_PATH | O_CLOEXEC);
    g_autoptr(GArray) ids = ids_new(stage);
    if (!mount_attach(&(MountTree){stage, ids, 0, 0}, path, source, error) ||
        !mount_check_shared(RUN_FOLDER, RUN_FOLDER, error))
        return -1;
    int checked = mount_clone(source, 0);
    if (checked < 0)
        error_format_errno(error, "cannot copy the mount");
    return checked;
}

GVariant *job_attach(JobContext *job, GError **error) {
    const char *path = dict_string(job->request, "path");
    g_autoptr(GVariant) own = g_variant_lookup_value(job->request, "own-mounts", G_VARIANT_TYPE("at"));
    g_autoptr(GArray) ids = g_array_new(false, false, sizeof(guint64));
    gsize count = 0;
    const void *values = own ? g_variant_get_fixed_array(own, &count, sizeof(guint64)) : NULL;
    g_array_append_vals(ids, values, (guint)count);
    umask(022);
    auto_fd int source = wire_take_fd(job->message, "mount");
    bool folder = mount_is_folder(source);
    auto_fd int checked = clone_check(source, path, error);
    if (checked < 0)
        return NULL;
    auto_fd int queue = wire_take_fd(job->message, "queue");
    ScreenKind screen = (ScreenKind)dict_number(job->request, "screen");
    if (screen != SCREEN_NONE && !screen_mark(queue, checked, screen, (uid_t)dict_number(job->owner, "uid"))) {
        error_format_errno(error, "cannot keep the credentials in it out");
        return NULL;
    }
    auto_fd int root = root_enter(job->message, error);
    if (root < 0)
        return NULL;
    root_prepare(root, path, folder);
    MountTree tree = {root, ids, (uid_t)dict_number(job->owner, "uid"), (gid_t)dict_number(job->owner, "gid")};
    auto_fd int target = mount_point_open(&tree, path, folder, error);
    if (target < 0)
        return NULL;
    if (!mount_move(checked, target)) {
        error_format_errno(error, "cannot attach the mount");
        return NULL;
    }
    return dict_new(NULL);
}

static bool mount_remove(Wire *request, const char *path, GError **error) {
    g_autofree char *above = g_path_get_dirname(path);
    g_autofree char *name = g_path_get_basename(path);
    struct statx outside;
    struct statx inside;
    bool known = statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW | AT_STATX_DONT_SYNC, STATX_INO, &outside) == 0;
    auto_fd int root = root_enter(request, error);
    if (root < 0)
        return false;
    /* A command can rename the folders above a mount, and so put another mount at its path. */
    auto_fd int parent = file_open(root, above, O_PATH | O_DIRECTORY, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
    if (!known || parent < 0 || statx(parent, name, AT_SYMLINK_NOFOLLOW | AT_STATX_DONT_SYNC, STATX_INO, &inside) < 0 ||
        inside.stx_ino != outside.stx_ino || inside.stx_dev_major != outside.stx_dev_major ||
        inside.stx_dev_minor != outside.stx_dev_minor)
        return error_set(error, ERROR_BUSY, "it has been moved: stop the sandbox, and unmount it then");
    /* Not lazily: a process that has it open would keep its access. */
    if (fchdir(parent) < 0 || umount2(name, UMOUNT_NOFOLLOW) < 0)
        return errno == EBUSY
                   ? error_set(error, ERROR_BUSY,
                               "it is in use, or has mounts inside: end what uses it, or stop the sandbox first")
                   : error_errno(error, "cannot unmount it");
    return true;
}

GVariant *job_detach(JobContext *job, GError **error) {
    return mount_remove(job->message, dict_string(job->request, "path"), error) ? dict_new(NULL) : NULL;
}
