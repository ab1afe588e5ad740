/* Reports changes below a path. inotify watches single folders, so each gets a watch as it appears. */
#include "common/protocol/guest.h"
#include "common/protocol/vm.h"
#include "helpers/files/draft.h"
#include "helpers/files/failure.h"
#include "helpers/files/files.h"

#include <sys/inotify.h>
#include <sys/stat.h>

#define EVENTS                                                                                                         \
    (IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF | IN_ONLYDIR |            \
     IN_EXCL_UNLINK)

typedef struct {
    int inotify;
    int top;             /* the watch on the outermost folder; -1 once that is gone */
    const char *path;    /* that folder */
    const char *only;    /* the one name in it that matters, when a file is watched */
    GHashTable *folders; /* from watch to path */
    /* Only in a guest, where all that the host does looks like a modification: the names in each folder, by its path.
     */
    GHashTable *listings;
    bool is_flat;         /* folders in it are not watched */
    bool is_detailed;     /* for the job "events", which keeps listings as well */
    guint32 draft_cookie; /* of the last draft that was renamed */
} Watcher;

static void event_print(const char *event, const char *path) {
    printf("%s %s%c", event, strlen(path) > 2 && g_str_has_prefix(path, "./") ? path + 2 : path, '\0');
}

static GHashTable *listing_of(Watcher *watcher, const char *folder) {
    if (!g_hash_table_contains(watcher->listings, folder))
        g_hash_table_insert(watcher->listings, g_strdup(folder),
                            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL));
    return g_hash_table_lookup(watcher->listings, folder);
}

/* Returns whether it is new. */
static bool name_note(Watcher *watcher, const char *folder, const char *name) {
    return watcher->listings && g_hash_table_add(listing_of(watcher, folder), g_strdup(name));
}

static bool watch_add(Watcher *watcher, const char *path, bool *added, GError **error) {
    bool top = str_equal(path, watcher->path);
    int watch = inotify_add_watch(watcher->inotify, path, EVENTS | (top ? 0 : IN_DONT_FOLLOW));
    *added = watch >= 0;
    if (watch < 0 && errno == ENOSPC)
        return error_set(error, ERROR_LIMIT, "too many folders to watch; raise the sysctl fs.inotify.max_user_watches");
    if (watch < 0) /* A folder that is already gone, or closed to us, has nothing to tell. */
    {
        if (!top && (errno == ENOENT || errno == ENOTDIR || errno == EACCES))
            return true;
        return path_fail("watch", path, error);
    }
    g_hash_table_insert(watcher->folders, GINT_TO_POINTER(watch), g_strdup(path));
    if (top)
        watcher->top = watch;
    return true;
}

/* What a new folder gained before its watch was in place has caused no event, so announce reports it. */
static bool tree_add(Watcher *watcher, const char *top, bool announce, GError **error) {
    g_autoptr(GPtrArray) pending = list_new();
    list_add(pending, top);
    while (pending->len > 0) {
        g_autofree char *folder = g_ptr_array_steal_index(pending, pending->len - 1);
        bool added = false;
        if (!watch_add(watcher, folder, &added, error))
            return false;
        g_autoptr(GDir) listing = added && !watcher->only ? g_dir_open(folder, 0, NULL) : NULL;
        if (watcher->listings && listing)
            g_hash_table_remove(watcher->listings, folder);
        for (const char *name; listing && (name = g_dir_read_name(listing));) {
            g_autofree char *path = g_build_filename(folder, name, NULL);
            struct stat st;
            if (watcher->is_detailed && name_is_draft(name))
                continue;
            name_note(watcher, folder, name);
            if (announce)
                event_print("create", path);
            if (!watcher->is_flat && lstat(path, &st) == 0 && S_ISDIR(st.st_mode))
                list_add(pending, path);
        }
    }
    return true;
}

/* Watches follow a folder that is moved, and would go on reporting under its old name. */
static void tree_forget(Watcher *watcher, const char *top) {
    g_autofree char *prefix = g_strconcat(top, "/", NULL);
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, watcher->folders);
    for (void *watch, *path; g_hash_table_iter_next(&iter, &watch, &path);) {
        if (str_equal(path, top) || g_str_has_prefix(path, prefix)) {
            inotify_rm_watch(watcher->inotify, GPOINTER_TO_INT(watch));
            g_hash_table_iter_remove(&iter);
        }
    }
}

static void departures_report(Watcher *watcher, const char *folder) {
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, listing_of(watcher, folder));
    for (void *name; g_hash_table_iter_next(&iter, &name, NULL);) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        struct stat st;
        if (lstat(path, &st) == 0 || errno != ENOENT)
            continue;
        event_print("delete", path);
        g_hash_table_iter_remove(&iter);
        if (g_hash_table_remove(watcher->listings, path))
            tree_forget(watcher, path);
    }
}

static const char *event_name(const Watcher *watcher, guint32 mask, bool created) {
    if (created)
        return "create";
    if (mask & IN_MOVED_FROM)
        return watcher->is_detailed ? "rename" : "delete";
    if (mask & IN_DELETE)
        return "delete";
    return watcher->is_detailed && mask & IN_ATTRIB ? "attribute" : "modify";
}

/* Our own jobs replace a file by renaming a draft, which is reported as the write that the client asked for. */
static bool draft_handle(Watcher *watcher, const struct inotify_event *event, const char *folder, const char *path) {
    if (name_is_draft(event->name)) {
        watcher->draft_cookie = event->mask & IN_MOVED_FROM ? event->cookie : watcher->draft_cookie;
        return true;
    }
    if (!(event->mask & IN_MOVED_TO) || event->cookie != watcher->draft_cookie)
        return false;
    if (name_note(watcher, folder, event->name))
        event_print("create", path);
    event_print("modify", path);
    return true;
}

static bool event_handle(Watcher *watcher, const struct inotify_event *event, GError **error) {
    const char *folder = g_hash_table_lookup(watcher->folders, GINT_TO_POINTER(event->wd));
    if (event->mask & IN_Q_OVERFLOW) {
        event_print("overflow", "");
        return tree_add(watcher, watcher->path, false, error);
    }
    if (event->wd == watcher->top && event->mask & (IN_DELETE_SELF | IN_MOVE_SELF | IN_UNMOUNT)) {
        event_print("delete", watcher->path);
        watcher->top = -1;
    }
    if (event->mask & IN_IGNORED)
        g_hash_table_remove(watcher->folders, GINT_TO_POINTER(event->wd));
    if (folder && watcher->listings && event->len == 0 && event->mask & IN_MODIFY) {
        g_autofree char *held = g_strdup(folder);
        departures_report(watcher, held);
        return true;
    }
    if (!folder || event->len == 0 || (watcher->only && !str_equal(event->name, watcher->only)))
        return true;
    g_autofree char *path = g_build_filename(folder, event->name, NULL);
    if (watcher->is_detailed && draft_handle(watcher, event, folder, path))
        return true;
    bool deleted = event->mask & (IN_DELETE | IN_MOVED_FROM);
    bool created = (!deleted && name_note(watcher, folder, event->name)) || event->mask & (IN_CREATE | IN_MOVED_TO);
    if (watcher->listings && deleted)
        g_hash_table_remove(listing_of(watcher, folder), event->name);
    if (watcher->listings && !created && event->mask == (IN_MODIFY | IN_ISDIR))
        return true;
    event_print(event_name(watcher, event->mask, created), path);
    if (watcher->only || watcher->is_flat || !(event->mask & IN_ISDIR))
        return true;
    if (event->mask & IN_MOVED_FROM)
        tree_forget(watcher, path);
    if (!created)
        return true;
    return tree_add(watcher, path, true, error);
}

static bool watch_run(const char *path, bool is_flat, bool is_detailed, GError **error) {
    struct stat st;
    auto_fd int inotify = inotify_init1(IN_CLOEXEC);
    if (inotify < 0 || stat(path, &st) < 0)
        return path_fail("watch", path, error);
    /* A file is watched through its folder, since editors save by replacing it. */
    g_autofree char *folder = S_ISDIR(st.st_mode) ? g_strdup(path) : g_path_get_dirname(path);
    g_autofree char *only = S_ISDIR(st.st_mode) ? NULL : g_path_get_basename(path);
    g_autoptr(GHashTable) folders = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GHashTable) listings =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_hash_table_unref);
    bool in_guest = access(VM_MODPROBE, F_OK) == 0 || access(GUEST_HOST_AGENT, F_OK) == 0;
    Watcher watcher = {inotify, -1,         folder, only, folders, in_guest || is_detailed ? listings : NULL,
                       is_flat, is_detailed};
    if (only)
        name_note(&watcher, folder, only);
    if (!tree_add(&watcher, folder, false, error))
        return false;
    event_print("ready", path);
    while (fflush(stdout) == 0 && watcher.top >= 0) {
        _Alignas(struct inotify_event) char events[65536];
        ssize_t size = read(inotify, events, sizeof events);
        if (size < 0)
            return path_fail("watch", path, error);
        for (ssize_t at = 0; at < size && watcher.top >= 0;) {
            const struct inotify_event *event = (const void *)(events + at);
            if (!event_handle(&watcher, event, error))
                return false;
            at += (ssize_t)(sizeof *event + event->len);
        }
    }
    return true;
}

bool job_watch(const char *path, GError **error) {
    return watch_run(path, false, false, error);
}

bool job_events(const char *folder, const char *reach, GError **error) {
    auto_fd int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return path_fail("watch", folder, error);
    return watch_run(folder, !str_equal(reach, "tree"), true, error);
}
