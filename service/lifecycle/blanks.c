#include "service/lifecycle/blanks.h"

#include "service/lifecycle/pool.h"
#include "service/storage/layers.h"
#include "service/storage/memories.h"

#include <sys/statvfs.h>

/* A blank counts towards nobody's limit, so these bound them all. */
#define BLANKS_LIMIT 16
#define SIZE_LIMIT ((guint64)1 << 30)
/* It must not take the room that somebody needs. */
#define LEAST_FREE (4 * SIZE_LIMIT)

/* No record names its layer, so its files are deleted at once, and last as long as we hold them open. */
typedef struct {
    uid_t owner;
    UnitLimits limits;
    Wire *parts;
    guint expiry;
} Blank;

static GQueue blanks;

static void blank_free(Blank *blank) {
    g_queue_remove(&blanks, blank);
    g_clear_handle_id(&blank->expiry, g_source_remove);
    wire_free(blank->parts);
    g_free(blank);
}

static gboolean blank_expire(void *data) {
    Blank *blank = data;
    blank->expiry = 0;
    blank_free(blank);
    return G_SOURCE_REMOVE;
}

static void blank_prolong(Blank *blank) {
    g_clear_handle_id(&blank->expiry, g_source_remove);
    if (pool_time() != QUANTITY_NONE)
        blank->expiry = g_timeout_add_seconds((guint)MIN(pool_time() / SECONDS, G_MAXINT / 1000), blank_expire, blank);
}

void blank_drop(uid_t owner) {
    for (GList *link = blanks.head, *next; link; link = next) {
        next = link->next;
        if (owner == ANY_OWNER || ((Blank *)link->data)->owner == owner)
            blank_free(link->data);
    }
}

static Wire *parts_copy(const Wire *parts) {
    Wire *copy = g_new0(Wire, 1);
    copy->body = g_variant_ref(parts->body);
    for (unsigned i = 0; i < parts->fds.count; i++)
        copy->fds.fd[copy->fds.count++] = fcntl(parts->fds.fd[i], F_DUPFD_CLOEXEC, 0);
    return copy;
}

Wire *blank_find(uid_t owner, const BackendMachine *machine) {
    for (GList *link = blanks.head; link; link = link->next) {
        Blank *blank = link->data;
        if (blank->owner != owner || blank->limits.memory != machine->limits.memory ||
            blank->limits.cpu_percent != machine->limits.cpu_percent)
            continue;
        blank_prolong(blank);
        return parts_copy(blank->parts);
    }
    return NULL;
}

static bool disk_is_roomy(void) {
    struct statvfs disk;
    return statvfs(STATE_FOLDER, &disk) == 0 && disk.f_bavail * disk.f_frsize >= LEAST_FREE;
}

void blank_make(Sandbox *sandbox, const BackendMachine *machine) {
    if (pool_size() == 0 || *sandbox->record->save_obstacle || !disk_is_roomy())
        return;
    g_autoptr(LayerHold) hold = layers_hold(sandbox->owner);
    g_autoptr(Wire) saved = backend_of(sandbox)->hold(sandbox, NULL);
    if (!saved)
        return;
    g_autoptr(Memory) memory = memory_keep(sandbox, saved, SIZE_LIMIT, NULL);
    backend_of(sandbox)->proceed(sandbox);
    Wire *parts = memory ? memory_open(sandbox->owner, memory, NULL) : NULL;
    if (!parts)
        return;
    blank_drop(sandbox->owner);
    if (blanks.length == BLANKS_LIMIT)
        blank_free(g_queue_peek_head(&blanks));
    g_queue_push_tail(&blanks, g_memdup2(&(Blank){sandbox->owner, machine->limits, parts}, sizeof(Blank)));
    blank_prolong(g_queue_peek_tail(&blanks));
}
