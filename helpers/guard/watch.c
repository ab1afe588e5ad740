#include "helpers/guard/watch.h"

#include "common/base/path.h"
#include "common/system/mount.h"
#include "common/trees/folder.h"
#include "common/trees/hiding.h"
#include "common/trees/risk.h"
#include "helpers/guard/hidden.h"
#include "helpers/guard/opens.h"
#include "helpers/guard/written.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>

#define EVENTS (IN_CREATE | IN_MOVED_FROM | IN_MOVED_TO | IN_CLOSE_WRITE | IN_ATTRIB | IN_DELETE | IN_EXCL_UNLINK)
#define FILE_EVENTS (IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB)
/* Changes are read in batches, so that a build doesn't wake us for each file. */
#define BATCH_TIME (10 * MSEC)
#define POLLING_INTERVAL (500 * MSEC)
#define POLLING_REST 4
#define GIT_FOLDER_NAMES STRV("HEAD", "objects", "refs", "commondir")

typedef struct {
    char *path;
    bool hidden;
    bool for_file; /* the watch is on a file in it */
} Folder;

static GMutex lock;
static int changes = -1;
static int main_wake = -1;
static int own_wake = -1;
static GHashTable *folders; /* by watch descriptor */
static GHashTable *shut;    /* the paths of folders that could not be entered */
static GQueue unwalked;     /* of Folder */
static News news;
static unsigned departures; /* of folders, to where we can't see */
static bool first_walk = true;
static gint64 poll_at = DEADLINE_NEVER;

static void folder_free(void *data) {
    Folder *folder = data;
    g_free(folder->path);
    g_free(folder);
}

static void folder_queue(const char *path, bool hidden) {
    g_queue_push_tail(&unwalked, g_memdup2(&(Folder){g_strdup(path), hidden}, sizeof(Folder)));
}

void news_clear(News *taken) {
    g_hash_table_unref(taken->folders);
    g_hash_table_unref(taken->candidates);
    g_ptr_array_unref(taken->arrivals);
}

News watch_take_news(void) {
    News taken = news;
    news = (News){g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                  g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL), list_new()};
    return taken;
}

static void news_add(GHashTable *paths, const char *path) {
    if (!g_hash_table_contains(paths, path))
        g_hash_table_add(paths, g_strdup(path));
}

static void links_see(int folder, const char *path) {
    struct stat st;
    if (fstatat(folder, path_name(path), &st, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(st.st_mode) || st.st_nlink < 2)
        return;
    news.files = true;
    news.links =
        path_is_writable(path) && !path_is_gits(path) && !written_inside(file_identity(folder, path_name(path)));
}

/* A repository that was there at the start gets its mirror, which lets nothing dangerous into its data. */
static bool folder_is_walked(const Folder *parent, const char *name) {
    return !first_walk || !g_str_has_suffix(parent->path, "/.git") || !g_strv_contains(GIT_DATA_FOLDERS, name);
}

/* For each thing in a folder that is walked, and each that appears later. */
static void entry_see(const Folder *parent, int folder, const char *path, unsigned char type, ino_t inode) {
    const char *name = path_name(path);
    if (g_ascii_strcasecmp(name, ".git") == 0)
        news_add(news.candidates, path);
    else if (g_strv_contains(GIT_FOLDER_NAMES, name))
        news_add(news.candidates, parent->path);
    bool hidden = parent->hidden || hidden_see(folder, path, type, inode);
    if (type == DT_DIR && folder_is_walked(parent, name))
        folder_queue(path, hidden);
    if (type == DT_REG && !first_walk && !news.links)
        links_see(folder, path);
}

static bool folder_watch(const Folder *folder, int fd) {
    int watch = inotify_add_watch(changes, fd_path(fd).text, folder->for_file ? FILE_EVENTS : EVENTS);
    if (watch < 0)
        return false;
    g_hash_table_insert(folders, GINT_TO_POINTER(watch),
                        g_memdup2(&(Folder){g_strdup(folder->path), folder->hidden, folder->for_file}, sizeof(Folder)));
    return true;
}

static void folder_walk(const Folder *folder) {
    auto_fd int opened = path_open(folder->path, O_PATH | O_DIRECTORY);
    if (opened < 0 && errno == EACCES)
        poll_at = MIN(poll_at, deadline_in(POLLING_INTERVAL));
    if (opened < 0 || mount_is_kernel(opened))
        return;
    roots_see(folder->path, opened);
    if (!root_of(folder->path))
        return;
    /* The watch comes before the listing, so that nothing falls between the two. */
    bool watched = folder_watch(folder, opened);
    g_autoptr(GPtrArray) entries = NULL;
    auto_fd int fd = path_open_folder(folder->path, &entries);
    if (fd < 0 || faccessat(fd, ".", X_OK, AT_EACCESS) < 0) {
        news_add(shut, folder->path);
        return;
    }
    if (!watched)
        poll_at = MIN(poll_at, deadline_in(POLLING_INTERVAL));
    hidden_see_folder(fd, folder->path, folder->hidden);
    news_add(news.folders, folder->path);
    if (g_str_has_suffix(folder->path, "/.git"))
        news_add(news.candidates, folder->path);
    for (unsigned i = 0; i < entries->len; i++) {
        const FolderEntry *entry = entries->pdata[i];
        g_autofree char *path = path_join(folder->path, entry->name);
        entry_see(folder, fd, path, entry->type, entry->inode);
    }
}

static void folders_walk(void) {
    while (unwalked.length > 0) {
        Folder *folder = g_queue_pop_head(&unwalked);
        folder_walk(folder);
        folder_free(folder);
    }
}

static void roots_walk(void) {
    g_autoptr(GPtrArray) paths = roots_outermost();
    gint64 began = g_get_monotonic_time();
    poll_at = DEADLINE_NEVER;
    news.risky = news.risky || !first_walk;
    for (unsigned i = 0; i < paths->len; i++)
        folder_queue(paths->pdata[i], false);
    folders_walk();
    if (poll_at != DEADLINE_NEVER)
        poll_at = deadline_in(MAX(POLLING_INTERVAL, (g_get_monotonic_time() - began) * POLLING_REST));
}

static void arrival_see(const Folder *parent, const char *path) {
    auto_fd int folder = path_open(parent->path, O_PATH | O_DIRECTORY);
    struct stat st;
    if (folder < 0 || fstatat(folder, path_name(path), &st, AT_SYMLINK_NOFOLLOW) < 0) {
        /* Or a sandbox could shut a folder until we have looked. */
        if (errno == EACCES)
            poll_at = MIN(poll_at, deadline_in(POLLING_INTERVAL));
        hidden_miss(path);
        return;
    }
    news.risky = news.risky || S_ISLNK(st.st_mode);
    entry_see(parent, folder, path, IFTODT(st.st_mode), st.st_ino);
}

static bool change_may_be_risky(const struct inotify_event *event, const char *path) {
    if (event->mask & IN_ISDIR)
        return !path_is_gits(path);
    return risk_needs_contents(path) || risk_of_path(path + 1, true);
}

/* The sandbox can't move a folder in from outside its mount. It can only seem to, by way of a folder that we don't
 * watch yet, and then another has left before. */
static void folder_move_count(const struct inotify_event *event, bool paired, const char *path) {
    if (event->mask & IN_MOVED_FROM)
        departures++;
    else if (paired)
        departures -= departures > 0;
    else if (departures == 0 && poll_at == DEADLINE_NEVER && g_hash_table_size(shut) == 0)
        list_add(news.arrivals, path);
}

void watch_forget_departures(void) {
    departures = 0;
}

static void event_handle(const struct inotify_event *event) {
    static struct {
        guint32 cookie;
        char *path;
    } departure;
    const Folder *folder = g_hash_table_lookup(folders, GINT_TO_POINTER(event->wd));
    if (event->mask & IN_Q_OVERFLOW)
        poll_at = 0;
    if (folder && folder->for_file) {
        news_add(news.folders, folder->path);
        news.files = true;
    }
    if (event->mask & IN_IGNORED)
        g_hash_table_remove(folders, GINT_TO_POINTER(event->wd));
    if (!folder || event->len == 0 || !root_of(folder->path))
        return;
    g_autofree char *path = path_join(folder->path, event->name);
    news_add(news.folders, folder->path);
    news.risky = news.risky || change_may_be_risky(event, path);

    if (event->mask & IN_MOVED_FROM) {
        g_free(departure.path);
        departure.cookie = event->cookie;
        departure.path = g_strdup(path);
    }
    if ((event->mask & IN_MOVED_TO) && event->cookie == departure.cookie)
        hidden_follow(departure.path, path);
    if ((event->mask & IN_ISDIR) && (event->mask & IN_MOVE))
        folder_move_count(event, event->cookie == departure.cookie, path);
    if (event->mask & IN_CLOSE_WRITE)
        hidden_note_close(path);
    /* A folder that could not be entered may just have been opened up. */
    bool opened_up = (event->mask & IN_ATTRIB) && g_hash_table_remove(shut, path);
    if ((event->mask & (IN_CREATE | IN_MOVED_TO)) || opened_up)
        arrival_see(folder, path);
    folders_walk();
}

void watch_drain(void) {
    union {
        struct inotify_event aligned;
        char bytes[16384];
    } buffer;
    folders_walk();
    first_walk = false;
    /* Only what is there now, or a busy sandbox could keep us here. */
    int left = 0;
    ioctl(changes, FIONREAD, &left);
    for (ssize_t size; left > 0 && (size = read(changes, &buffer, sizeof buffer)) > 0; left -= (int)size) {
        const struct inotify_event *event = NULL;
        for (ssize_t at = 0; at < size; at += (ssize_t)sizeof *event + event->len) {
            event = (const struct inotify_event *)(buffer.bytes + at);
            event_handle(event);
        }
    }
    if (deadline_passed(poll_at))
        roots_walk();
    written_drain();
}

void watch_catch_up(void) {
    poll_at = poll_at == DEADLINE_NEVER ? poll_at : 0;
    watch_drain();
}

GList *watch_search_all(void) {
    roots_walk();
    return g_hash_table_get_keys(shut);
}

void watch_add(const char *path) {
    folder_queue(path, false);
    eventfd_write(own_wake, 1);
}

bool watch_file(int file, const char *folder) {
    if (folder_watch(&(Folder){(char *)folder, .for_file = true}, file))
        return true;
    if (errno == EACCES)
        return false;
    poll_at = MIN(poll_at, deadline_in(POLLING_INTERVAL));
    eventfd_write(own_wake, 1);
    return true;
}

GMutexLocker *watch_lock(void) {
    return g_mutex_locker_new(&lock);
}

void watch_wake_main(void) {
    eventfd_write(main_wake, 1);
}

G_GNUC_NORETURN static void *watch_main(void *unused) {
    gint64 wake_at = DEADLINE_NEVER;
    gint64 batch_end = 0;
    for (;;) {
        bool batching = !deadline_passed(batch_end);
        struct pollfd fds[] = {{opens_group(), POLLIN},
                               {own_wake, POLLIN},
                               {batching ? -1 : changes, POLLIN},
                               {batching ? -1 : written_group(), POLLIN}};
        poll(fds, G_N_ELEMENTS(fds), deadline_timeout(batching ? MIN(batch_end, wake_at) : wake_at));
        if (fds[1].revents)
            eventfd_read(own_wake, &(eventfd_t){0});
        if (fds[2].revents || fds[3].revents)
            batch_end = deadline_in(BATCH_TIME);

        g_autoptr(GMutexLocker) locked = watch_lock();
        watch_drain();
        opens_answer();
        wake_at = MIN(poll_at, hidden_next_deadline());
        if (g_hash_table_size(news.folders) > 0)
            watch_wake_main();
    }
}

int watch_begin(int inotify, GError **error) {
    changes = inotify;
    folders = g_hash_table_new_full(NULL, NULL, NULL, folder_free);
    shut = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    watch_take_news();
    main_wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    own_wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (main_wake < 0 || own_wake < 0) {
        error_format_errno(error, "cannot make an eventfd");
        return -1;
    }
    return g_thread_try_new("watch", watch_main, NULL, error) ? main_wake : -1;
}
