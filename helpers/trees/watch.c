#include "helpers/trees/watch.h"

#include "common/system/privilege.h"
#include "common/trees/folder.h"
#include "helpers/trees/open-files.h"

#include <linux/magic.h>
#include <linux/openat2.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/vfs.h>

#define CHANGES (IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MOVE | IN_DELETE_SELF)
/* Watches count against a user's limit. No account has this ID, so neither systemd nor an editor runs short. */
#define CHARGED_UID 65535

struct Watch {
    int queue; /* -1 if something could not be watched */
    int root;
    dev_t device; /* of the tree's files, as the sandbox sees them */
    gint64 since;
};

static int queue_open(void) {
    int queue = privilege_charge_to(CHARGED_UID) ? inotify_init1(IN_CLOEXEC) : -1;
    if (!privilege_charge_to(0))
        fd_close(&queue);
    return queue;
}

/* An overflow is an event too. */
static bool queue_is_empty(int queue) {
    return poll(&(struct pollfd){.fd = queue, .events = POLLIN}, 1, 0) == 0;
}

static bool folder_watch(int queue, int folder) {
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", folder);
    return inotify_add_watch(queue, path, CHANGES) >= 0;
}

/* seen is the same folder through the overlay, or -1. A covered one lies below a mount, so it can't be watched there.
 * It gives up at the first event, after which nothing can be vouched for. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_LIMIT */
static bool folders_watch(int queue, int raw, int seen, bool covered, unsigned depth) {
    if (raw < 0 || depth >= DEPTH_LIMIT || !folder_watch(queue, raw) || (seen >= 0 && !folder_watch(queue, seen)))
        return false;
    g_autoptr(GPtrArray) entries = folder_list(raw);
    if (!entries || !queue_is_empty(queue))
        return false;
    for (unsigned i = 0; i < entries->len; i++) {
        const FolderEntry *entry = entries->pdata[i];
        if (entry->type != DT_DIR && covered)
            return false;
        if (entry->type != DT_DIR)
            continue;
        auto_fd int raw_below = folder_open(raw, entry->name);
        auto_fd int seen_below =
            seen < 0 ? -1 : file_open(seen, entry->name, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
        bool unreachable = seen >= 0 && seen_below < 0;
        if (!folders_watch(queue, raw_below, seen_below, covered || unreachable, depth + 1))
            return false;
    }
    return true;
}

/* The sandbox may have moved the mount. An overlay's top folder has the times of its upper layer's. */
static int overlay_find(int root, const char *path, const struct stat *raw, dev_t *device) {
    auto_fd int top = file_open(root, path, O_PATH | O_DIRECTORY, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
    struct statfs system;
    struct stat st;
    if (top < 0 || fstatfs(top, &system) < 0 || system.f_type != OVERLAYFS_SUPER_MAGIC || fstat(top, &st) < 0)
        return -1;
    if (st.st_ctim.tv_sec != raw->st_ctim.tv_sec || st.st_ctim.tv_nsec != raw->st_ctim.tv_nsec)
        return -1;
    *device = st.st_dev;
    return fd_steal(&top);
}

static bool tree_watch(Watch *watch, int raw, const char *overlay) {
    struct stat st;
    if (watch->queue < 0 || fstat(raw, &st) < 0)
        return false;
    watch->device = st.st_dev;
    auto_fd int seen = overlay ? overlay_find(watch->root, overlay, &st, &watch->device) : -1;
    if (overlay && seen < 0)
        return false;
    if (!folders_watch(watch->queue, raw, seen, false, 0))
        return false;
    /* On older kernels, a mapping through an overlay can end without an event. */
    return open_files_are_idle(watch->root, watch->device, G_MAXINT64, overlay != NULL);
}

Watch *watch_begin(int raw, int root, const char *overlay, gint64 since) {
    Watch *watch = g_memdup2(&(Watch){.queue = queue_open(), .root = root, .since = since}, sizeof(Watch));
    if (!tree_watch(watch, raw, overlay))
        fd_close(&watch->queue);
    return watch;
}

bool watch_is_quiet(const Watch *watch) {
    if (watch->queue < 0 || !queue_is_empty(watch->queue))
        return false;
    if (!open_files_are_idle(watch->root, watch->device, watch->since, false))
        return false;
    return queue_is_empty(watch->queue);
}

void watch_free(Watch *watch) {
    fd_close(&watch->queue);
    g_free(watch);
}
