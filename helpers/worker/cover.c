/* Attaches the mounts that a sandbox's guard asks for, in the running sandbox. It finds each place with the owner's
 * rights, and only ever mounts over what the guard saw there. From the moment that it joins the namespace, it executes,
 * loads and looks up nothing. */
#include "common/protocol/cover.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/system/inside.h"
#include "common/system/mount.h"
#include "common/system/privilege.h"
#include "helpers/worker/jobs.h"

#include <linux/openat2.h>
#include <sys/fanotify.h>
#include <sys/stat.h>

typedef struct {
    Wire *request;
    int root;
    int writes;
    GStrv shared;
} Covering;

static int place_open(int root, const char *path) {
    return file_open(root, path, O_PATH, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
}

static bool clone_attach(int source, int target) {
    auto_fd int mount = mount_clone(source, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV);
    return mount >= 0 && mount_move(mount, target);
}

/* What the owner shares below it on purpose stays on top. */
static bool mirror_attach(const Covering *covering, int mount, int target, const char *path) {
    if (!mount_move(mount, target))
        return false;
    const char *last = NULL;
    for (char **shared = covering->shared; *shared; shared++) {
        if (!path_within(*shared, path) || str_equal(*shared, path) || (last && path_within(*shared, last)))
            continue;
        auto_fd int source =
            file_open(target, *shared + strlen(path) + 1, O_PATH, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
        auto_fd int place = source < 0 ? -1 : place_open(covering->root, *shared);
        auto_fd int copy = place < 0 || mount_id(source) == mount_id(target) ? -1 : mount_clone(source, 0);
        if (copy >= 0 && !mount_move(copy, place))
            return false;
        last = *shared;
    }
    return true;
}

static bool cover_remove(const Covering *covering, const char *path) {
    g_autofree char *above = g_path_get_dirname(path);
    auto_fd int parent = place_open(covering->root, above);
    return parent >= 0 && fchdir(parent) == 0 && umount2(strrchr(path, '/') + 1, UMOUNT_NOFOLLOW) == 0 &&
           fchdir(covering->root) == 0;
}

static bool cover_make(const Covering *covering, GVariant *cover, int *target, bool folder) {
    const char *path = dict_string(cover, "path");
    auto_fd int mount = fds_take(&covering->request->fds, cover, "mount");
    auto_fd int blank = place_open(covering->root, folder ? "/.sandbox/empty" : "/dev/null");
    switch (dict_number(cover, "kind")) {
    case COVER_WATCH:
        return fanotify_mark(covering->writes, FAN_MARK_ADD | FAN_MARK_MOUNT, FAN_CLOSE_WRITE, *target, ".") == 0;
    case COVER_MIRROR:
        return mirror_attach(covering, mount, *target, path);
    case COVER_COPY:
        return mount_move(mount, *target);
    case COVER_PIN:
        return clone_attach(*target, *target);
    case COVER_BLANK:
        return clone_attach(blank, *target);
    default:
        fd_close(target);
        return cover_remove(covering, path);
    }
}

bool root_enter_sandbox(JobContext *job, GError **error) {
    job->folder = root_enter(job->message, error);
    return job->folder >= 0;
}

GVariant *job_cover(JobContext *job, GError **error) {
    g_autoptr(GPtrArray) covers = dict_children(job->request, "covers");
    g_autoptr(GPtrArray) made = dicts_new();
    g_auto(GStrv) shared = dict_strings(job->request, "shared");
    auto_fd int writes = wire_take_fd(job->message, "writes");
    auto_fd int served = wire_take_fd(job->message, "served");
    if (!privilege_raise(true, error))
        return NULL;
    Covering covering = {job->message, job->folder, writes, shared};
    for (unsigned i = 0; i < covers->len; i++) {
        GVariant *cover = covers->pdata[i];
        const char *path = dict_string(cover, "path");
        /* A mark hears only of its own mount, and not of a copy. Before gVisor has started, the guard must ask again.
         */
        int root =
            dict_number(cover, "kind") == COVER_WATCH && dict_flag(job->request, "served-apart") ? served : job->folder;
        auto_fd int target = path_is_clean(path) ? place_open(root, path) : -1;
        struct stat st;
        /* It has been moved or replaced since, which the guard has seen too. */
        if (target < 0 || fstat(target, &st) < 0 || st.st_ino != dict_number(cover, "inode"))
            continue;
        if (cover_make(&covering, cover, &target, S_ISDIR(st.st_mode))) {
            cover_add(made, (CoverKind)dict_number(cover, "kind"), path, st.st_ino);
        } else if (errno != ENOENT) {
            int failure = errno;
            g_autofree char *shown = text_quote(path);
            error_format(
                error, failure == EBUSY ? ERROR_BUSY : ERROR_FAILED, "cannot change the guard's mount on %s: %s", shown,
                failure == EBUSY ? "it is in use: end what uses it, or stop the sandbox first" : strerror(failure));
            return NULL;
        }
    }
    return dict_new("made", dicts_pack(made), NULL);
}
