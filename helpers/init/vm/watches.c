#include "helpers/init/vm/watches.h"

#include "common/spawn/loop.h"

#include <sys/inotify.h>

#define GONE (IN_DELETE_SELF | IN_MOVE_SELF | IN_IGNORED)
#define LEFT (IN_DELETE | IN_MOVED_FROM)
#define EVENTS (IN_MODIFY | IN_ATTRIB | IN_CREATE | IN_MOVED_TO | LEFT | IN_DELETE_SELF | IN_MOVE_SELF)
/* A save is several events, of which the guest needs one. */
#define REST (20 * MSEC)
/* Beyond this the events wait in the kernel, as for a guest that is paused. */
#define BACKLOG_LIMIT ((size_t)1 << 20)
#define BUFFER_SIZE 65536

static int queue = -1;
/* The guest's IDs, by the kernel's. */
static GHashTable *ids;
static gint64 due_at = DEADLINE_NEVER;

int watch_add(const char *path, bool follow, guint32 id) {
    if (!ids)
        ids = g_hash_table_new(NULL, NULL);
    if (queue < 0)
        queue = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    int watch = queue < 0 ? -1 : inotify_add_watch(queue, path, EVENTS | (follow ? 0 : IN_DONT_FOLLOW));
    if (watch < 0)
        return errno;
    g_hash_table_insert(ids, GINT_TO_POINTER(watch), GUINT_TO_POINTER(id));
    return 0;
}

void watches_clear(void) {
    fd_close(&queue);
    g_clear_pointer(&ids, g_hash_table_unref);
    due_at = DEADLINE_NEVER;
}

static void event_take(const struct inotify_event *event, GHashTable *seen, GPtrArray *changes) {
    void *id = NULL;
    if (!g_hash_table_lookup_extended(ids, GINT_TO_POINTER(event->wd), NULL, &id))
        return;
    bool gone = event->mask & GONE;
    if (gone) {
        inotify_rm_watch(queue, event->wd);
        g_hash_table_remove(ids, GINT_TO_POINTER(event->wd));
    }
    /* A file that has left can't be touched, so its folder is. */
    const char *name = event->len > 0 && !(event->mask & LEFT) ? event->name : NULL;
    if (g_hash_table_add(seen, g_strdup_printf("%d %d %s", event->wd, gone, name ? name : "")))
        dicts_add(changes, dict_new("id", value_number(GPOINTER_TO_UINT(id)), "name", value_bytes(name), "gone",
                                    value_flag(gone), NULL));
}

void watches_announce(Channel *channel) {
    static char buffer[BUFFER_SIZE] __attribute__((aligned(__alignof__(struct inotify_event))));
    due_at = DEADLINE_NEVER;
    ssize_t size = queue < 0 ? -1 : read(queue, buffer, sizeof buffer);
    if (size <= 0)
        return;
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) changes = dicts_new();
    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *event = (const struct inotify_event *)(buffer + at);
        event_take(event, seen, changes);
        at += (ssize_t)(sizeof *event + event->len);
    }
    if (changes->len > 0)
        channel_send(channel, "changed", 0, dict_new("changes", dicts_pack(changes), NULL));
}

void watches_prepare(const Channel *channel) {
    loop_wake_at(due_at);
    if (due_at == DEADLINE_NEVER && channel_backlog(channel) < BACKLOG_LIMIT)
        loop_want(queue, POLLIN);
}

void watches_dispatch(Channel *channel) {
    if (deadline_passed(due_at))
        watches_announce(channel);
    else if (due_at == DEADLINE_NEVER && loop_ready(queue))
        due_at = deadline_in(REST);
}
