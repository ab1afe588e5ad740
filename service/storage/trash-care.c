#include "service/storage/trash-care.h"

#include "service/model/audit.h"
#include "service/model/store.h"
#include "service/policy/policy.h"
#include "service/storage/disk.h"
#include "service/storage/layers.h"
#include "service/storage/memories.h"

#include <sys/statvfs.h>

#define DEFAULT_TIME ((guint64)3 * 24 * 3600 * SECONDS)
#define ENTRIES_PER_USER 256
/* The disk is nearly full with less than this free, or for a small disk, less than this share. */
#define RESERVE ((guint64)2 << 30)
#define RESERVE_FRACTION 20
/* The free space is looked at again before a writer of this speed could use it up. */
#define FILL_PER_SECOND ((guint64)500 << 20)
#define REST_MINIMUM (1 * SECONDS)
#define REST_MAXIMUM (60 * SECONDS)
#define GRACE_LIMIT (600 * SECONDS)
#define JUMP (30 * SECONDS)

static bool caring;
static FiberCond woken;

static guint64 trash_time(void) {
    g_autofree char *origin = policy_origin("TrashTime", NULL);
    /* A policy that can't be read may give more time. */
    if (!policy_check_present(NULL))
        return QUANTITY_NONE;
    return origin ? policy_number("TrashTime") : DEFAULT_TIME;
}

bool trash_is_enabled(void) {
    return trash_time() > 0;
}

/* The daemon's start, or the last suspend or jump of the clock since. A wrong clock gets a moment to be put right. */
static gint64 clock_trusted_since(void) {
    static gint64 offset;
    static gint64 since;
    gint64 now = g_get_real_time();
    gint64 current = now - g_get_monotonic_time();
    if (since == 0 || ABS(current - offset) > JUMP)
        since = now;
    offset = current;
    return since;
}

gint64 trash_expiry(const TrashEntry *entry) {
    guint64 time = trash_time();
    if (time == QUANTITY_NONE)
        return DEADLINE_NEVER;
    gint64 earliest = clock_trusted_since() + MIN((gint64)time, GRACE_LIMIT);
    return MAX(entry->time + (gint64)time, earliest);
}

TrashEntry *trash_oldest(uid_t owner) {
    g_autoptr(GPtrArray) entries = trash_entries_of(owner);
    for (unsigned i = 0; i < entries->len; i++)
        if (!((TrashEntry *)entries->pdata[i])->restoring)
            return entries->pdata[i];
    return NULL;
}

bool trash_delete(TrashEntry *entry, const char *reason, GError **error) {
    g_autoptr(TrashEntry) held = trash_entry_ref(entry);
    if (!trash_has(entry) || entry->restoring)
        return true;
    if (!trash_forget(entry, error))
        return false;
    audit_user(
        entry->owner, EVENT_TRASH,
        dict_new("action", value_text("deleted"), "entry", value_text(entry->id), "reason", value_text(reason), NULL),
        "deleted '%s' from the trash (%s)", entry->name, reason);
    if (trash_is_empty())
        fiber_cond_broadcast(&woken);
    store_delete_queued();
    layers_collect(entry->owner);
    return true;
}

static bool delete_or_log(TrashEntry *entry, const char *reason) {
    g_autoptr(GError) error = NULL;
    if (trash_delete(entry, reason, &error))
        return true;
    g_message("%s", error->message);
    return false;
}

static void expired_delete(void) {
    g_autoptr(GPtrArray) entries = trash_entries_of(ANY_OWNER);
    for (unsigned i = 0; i < entries->len; i++)
        if (trash_expiry(entries->pdata[i]) <= g_get_real_time())
            delete_or_log(entries->pdata[i], "expired");
}

/* The oldest of the commonest kind, so that a loop of `run --review` doesn't push out what `rm` put there. */
static TrashEntry *surplus_find(uid_t owner) {
    g_autoptr(GPtrArray) entries = trash_entries_of(owner);
    unsigned counts[TRASH_KINDS] = {0};
    TrashEntry *found = NULL;
    if (entries->len <= ENTRIES_PER_USER)
        return NULL;
    for (unsigned i = 0; i < entries->len; i++)
        counts[((TrashEntry *)entries->pdata[i])->kind]++;
    for (unsigned i = 0; i < entries->len; i++) {
        TrashEntry *entry = entries->pdata[i];
        if (!entry->restoring && (!found || counts[entry->kind] > counts[found->kind]))
            found = entry;
    }
    return found;
}

guint64 disk_margin(void) {
    struct statvfs disk;
    if (statvfs(STATE_FOLDER, &disk) < 0 || disk.f_blocks == 0)
        return G_MAXUINT64;
    guint64 reserve = MIN(RESERVE, (guint64)disk.f_blocks * disk.f_frsize / RESERVE_FRACTION);
    guint64 available = (guint64)disk.f_bavail * disk.f_frsize;
    return available - MIN(available, reserve);
}

static GArray *owners_list(void) {
    g_autoptr(GPtrArray) entries = trash_entries_of(ANY_OWNER);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    GArray *owners = g_array_new(false, false, sizeof(uid_t));
    for (unsigned i = 0; i < entries->len; i++) {
        uid_t owner = ((TrashEntry *)entries->pdata[i])->owner;
        if (g_hash_table_add(seen, GUINT_TO_POINTER(owner)))
            g_array_append_val(owners, owner);
    }
    return owners;
}

/* The oldest entry of the user with the largest trash. NULL also while that user's layers are about to be freed. */
static TrashEntry *sacrifice_find(void) {
    g_autoptr(GArray) owners = owners_list();
    uid_t largest = ANY_OWNER;
    guint64 most = 0;
    for (unsigned i = 0; i < owners->len; i++) {
        guint64 size = disk_measure_trash(g_array_index(owners, uid_t, i));
        if (size >= most)
            largest = g_array_index(owners, uid_t, i);
        most = MAX(most, size);
    }
    if (largest == ANY_OWNER)
        return NULL;
    g_autoptr(GPtrArray) leaving = layers_leaving(largest);
    return leaving->len == 0 ? trash_oldest(largest) : NULL;
}

void trash_relieve_disk(void) {
    static FiberLock relieving;
    if (trash_is_empty() || disk_margin() > 0)
        return;
    g_autoptr(FiberLock) held = fiber_lock(&relieving);
    memories_shed(ANY_OWNER);
    while (true) {
        TrashEntry *entry = sacrifice_find();
        /* What is being deleted may be enough. */
        if (!entry || store_is_deleting() || disk_margin() > 0)
            return;
        uid_t owner = entry->owner;
        if (!delete_or_log(entry, "disk-full"))
            return;
        /* Some file systems count the space as free only then. */
        layers_sync(owner, NULL);
    }
}

static gint64 rest_length(void) {
    g_autoptr(GPtrArray) entries = trash_entries_of(ANY_OWNER);
    gint64 rest = (gint64)MIN(disk_margin() / FILL_PER_SECOND, (guint64)(REST_MAXIMUM / SECONDS)) * SECONDS;
    for (unsigned i = 0; i < entries->len; i++) {
        gint64 left = trash_expiry(entries->pdata[i]) - g_get_real_time();
        rest = MIN(rest, left);
    }
    return MAX(rest, REST_MINIMUM);
}

static void care_main(void *unused) {
    fiber_work_for((uid_t)-1);
    sandboxes_await_reconciled();
    while (!trash_is_empty()) {
        fiber_cond_wait(&woken, deadline_in(rest_length()));
        expired_delete();
        g_autoptr(GArray) owners = owners_list();
        for (unsigned i = 0; i < owners->len; i++)
            disk_measure_user(g_array_index(owners, uid_t, i));
    }
    caring = false;
}

void trash_care_wake(void) {
    clock_trusted_since();
    fiber_cond_broadcast(&woken);
    if (!caring)
        fiber_spawn(care_main, NULL);
    caring = true;
}

void trash_care_now(uid_t owner) {
    for (TrashEntry *entry; (entry = surplus_find(owner));)
        if (!delete_or_log(entry, "too-many"))
            break;
    disk_volumes_changed(owner);
    disk_measure_user(owner);
    trash_care_wake();
}
