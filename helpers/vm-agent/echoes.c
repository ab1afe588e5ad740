#include "helpers/vm-agent/echoes.h"

#include "common/spawn/loop.h"

#include <sys/inotify.h>
#include <sys/syscall.h>

#define LEFT (IN_DELETE | IN_MOVED_FROM)
#define EVENTS (IN_MODIFY | IN_ATTRIB | IN_CREATE | IN_MOVED_TO | LEFT)
/* An echo can overtake its change. One of the host's must not be taken for it later. */
#define PATIENCE (300 * MSEC)
#define EXPECTED_LIMIT 65536

static int queue = -1;
static GHashTable *ids;      /* by the kernel's */
static GHashTable *expected; /* "ID NAME" to a deadline */

void echoes_follow(int file, guint32 id) {
    if (queue < 0) {
        queue = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
        ids = g_hash_table_new(NULL, NULL);
        expected = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    }
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file);
    long watch = syscall(SYS_inotify_add_watch, queue, path, EVENTS, OWN_WATCH);
    g_hash_table_insert(ids, GINT_TO_POINTER(watch), GUINT_TO_POINTER(id));
}

static char *key_new(guint32 id, const char *name) {
    return g_strdup_printf("%u %s", id, name ? name : "");
}

static void event_note(const struct inotify_event *event) {
    guint32 id = GPOINTER_TO_UINT(g_hash_table_lookup(ids, GINT_TO_POINTER(event->wd)));
    gint64 deadline = deadline_in(PATIENCE);
    if (g_hash_table_size(expected) >= EXPECTED_LIMIT)
        g_hash_table_remove_all(expected);
    g_hash_table_insert(expected, key_new(id, event->len > 0 && !(event->mask & LEFT) ? event->name : NULL),
                        g_memdup2(&deadline, sizeof deadline));
}

void echoes_read(bool own) {
    static char buffer[65536] __attribute__((aligned(__alignof__(struct inotify_event))));
    ssize_t size = queue < 0 ? -1 : read(queue, buffer, sizeof buffer);
    for (ssize_t at = 0; !own && at < size;) {
        const struct inotify_event *event = (const struct inotify_event *)(buffer + at);
        event_note(event);
        at += (ssize_t)(sizeof *event + event->len);
    }
}

bool echo_take(guint32 id, const char *name) {
    g_autofree char *key = key_new(id, name);
    const gint64 *deadline = expected ? g_hash_table_lookup(expected, key) : NULL;
    bool is_echo = deadline && !deadline_passed(*deadline);
    if (deadline)
        g_hash_table_remove(expected, key);
    return is_echo;
}

void echoes_clear(void) {
    fd_close(&queue);
    g_clear_pointer(&ids, g_hash_table_unref);
    g_clear_pointer(&expected, g_hash_table_unref);
}

void echoes_prepare(void) {
    loop_want(queue, POLLIN);
}

void echoes_dispatch(void) {
    if (loop_ready(queue))
        echoes_read(false);
}
