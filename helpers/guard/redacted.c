#include "helpers/guard/redacted.h"

#include "common/system/credentials.h"
#include "common/trees/hiding.h"
#include "common/trees/redaction.h"
#include "helpers/guard/roots.h"
#include "helpers/guard/watch.h"
#include "helpers/guard/written.h"

/* A file that changed this recently could change again with no new time. */
#define CLOCK_TICK (20 * MSEC)
/* How long the verdict on a new file waits for its writer. */
#define WRITER_PATIENCE (5 * SECONDS)
#define COPIES_LIMIT (8 << 20)

/* The one that the main thread is reading. Its other opens may be on the sandbox's behalf. */
static const Tracked *being_read;

/* An empty file is one that the sandbox is making. If it is the host's after all, its own open is next in line. */
static bool tracked_is_own(Tracked *tracked, bool empty) {
    tracked->own = !tracked->host_wrote && (tracked->own || empty || written_inside(file_identity(tracked->fd, "")));
    return tracked->own;
}

bool redacted_allows(Tracked *tracked, int file, const struct stat *st, bool by_guard) {
    if (by_guard && (tracked == being_read || !path_is_writable(tracked->path)))
        return true;
    /* The sandbox has its copy. Through another name, it could hold the file open while the host writes a login. */
    if (tracked->state == FILE_HIDDEN && !by_guard)
        return false;
    if (tracked_is_own(tracked, st->st_size == 0 && !by_guard))
        return true;
    if (tracked->key)
        return hidden_was_in_git(tracked) || !file_is_private_key(file, tracked->origin);
    g_autoptr(GString) redacted = settings_redact(file, tracked->origin);
    return !redacted;
}

static void reading_set(const Tracked *tracked) {
    g_autoptr(GMutexLocker) locked = watch_lock();
    being_read = tracked;
}

/* The copies take the host's memory, so past a limit they stay empty. */
static void copy_write(int copy, const GString *view) {
    static gint64 used;
    struct stat st;
    if (fstat(copy, &st) < 0)
        return;
    size_t size = used - st.st_size + (gint64)view->len > COPIES_LIMIT ? 0 : view->len;
    used += (gint64)size - st.st_size;
    if (pwrite(copy, view->str, size, 0) >= 0)
        (void)!ftruncate(copy, (off_t)size);
}

/* Also brings its copy up to date. */
static bool settings_search(const Tracked *tracked, int file, const char *origin) {
    g_autoptr(GString) redacted = settings_redact(file, origin);
    g_autoptr(GString) whole = redacted || tracked->copy < 0 ? NULL : settings_read(file, SEARCHED_LIMIT);
    const GString *view = redacted ? redacted : whole;
    if (view && tracked->copy >= 0)
        copy_write(tracked->copy, view);
    return redacted != NULL;
}

static bool tracked_search(const Tracked *tracked, const char *origin, bool key, bool *has_writer) {
    reading_set(tracked);
    auto_fd int file = open(fd_path(tracked->fd).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool found = file >= 0 && (key ? file_is_private_key(file, origin) : settings_search(tracked, file, origin));
    *has_writer = found && file_has_writer(file);
    reading_set(NULL);
    return found;
}

/* Returns whether its verdict has to wait, which it does only if may_wait. */
static bool tracked_refresh(Tracked *tracked, bool may_wait) {
    struct stat st;
    g_autoptr(GMutexLocker) locked = watch_lock();
    g_autofree char *origin = g_strdup(tracked->origin);
    gint64 changed = fstat(tracked->fd, &st) < 0 ? 0 : st.st_ctim.tv_sec * SECONDS + st.st_ctim.tv_nsec / 1000;
    if (changed == tracked->read_at && tracked->state != FILE_SUSPECT)
        return false;
    tracked->read_at = changed + CLOCK_TICK < g_get_real_time() ? changed : 0;
    bool key = tracked->key;
    g_clear_pointer(&locked, g_mutex_locker_free);

    bool has_writer = false;
    bool found = tracked_search(tracked, origin, key, &has_writer);
    locked = watch_lock();
    if (!tracked->searched || tracked->state == FILE_HIDDEN)
        return false;
    if (!found || tracked_is_own(tracked, false)) {
        tracked->state = FILE_SHOWN;
        return false;
    }
    /* Only its close shows that the sandbox wrote it. Until then, each open is refused. */
    if (may_wait && has_writer && !tracked->host_wrote && !deadline_passed(tracked->made_at + WRITER_PATIENCE)) {
        tracked->state = FILE_SUSPECT;
        return true;
    }
    tracked->state = key ? FILE_SUSPECT : FILE_HIDDEN;
    tracked->searched = !key;
    if (!key)
        hidden_remember(tracked);
    return false;
}

/* Only the main thread frees a file that is searched. */
static GPtrArray *searched_list(void) {
    g_autoptr(GMutexLocker) locked = watch_lock();
    return hidden_list_searched();
}

bool redacted_tend(bool may_wait) {
    g_autoptr(GPtrArray) all = searched_list();
    bool waits = false;
    for (unsigned i = 0; i < all->len; i++)
        waits |= tracked_refresh(all->pdata[i], may_wait);
    return waits;
}

bool redacted_are_all_needed(void) {
    g_autoptr(GPtrArray) all = searched_list();
    for (unsigned i = 0; i < all->len; i++) {
        const Tracked *tracked = all->pdata[i];
        g_autoptr(GMutexLocker) locked = watch_lock();
        g_autofree char *origin = tracked->state == FILE_HIDDEN ? g_strdup(tracked->origin) : NULL;
        g_clear_pointer(&locked, g_mutex_locker_free);
        bool has_writer = false;
        if (origin && !tracked_search(tracked, origin, false, &has_writer))
            return false;
    }
    return true;
}

void redacted_take_copy(ino_t inode, int copy) {
    auto_fd int held = copy;
    g_autoptr(GPtrArray) all = searched_list();
    for (unsigned i = 0; held >= 0 && i < all->len; i++) {
        Tracked *tracked = all->pdata[i];
        if (tracked->st.st_ino != inode)
            continue;
        fd_close(&tracked->copy);
        tracked->copy = fd_steal(&held);
        tracked->read_at = 0;
        tracked_refresh(tracked, false);
    }
}
