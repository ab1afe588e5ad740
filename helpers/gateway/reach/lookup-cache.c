/* The addresses always come from getaddrinfo(), which tells no time to live. So the name server is asked for that
 * afterwards, while the connection goes ahead. */
#include "helpers/gateway/reach/lookup-cache.h"

#include "common/base/fiber.h"
#include "helpers/gateway/reach/epoch.h"

#define NAMES_LIMIT 1024
#define LIFETIME_LIMIT (60 * SECONDS)
/* They must leave room for the lookups that connections wait for. */
#define LEARNERS_LIMIT 8

typedef struct {
    char *name;
    GArray *addresses;
    guint64 epoch;
    gint64 resolved;
    gint64 lifetime; /* 0 until it is known, or if the name has none */
} Entry;

static GHashTable *entries;
static unsigned learners;

/* Unlike GLib's monotonic clock, it runs while the machine sleeps. */
static gint64 boot_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * SECONDS + now.tv_nsec / 1000;
}

static void entry_clear(void *data) {
    Entry *entry = data;
    g_free(entry->name);
    g_array_unref(entry->addresses);
}

static void entry_release(void *entry) {
    g_rc_box_release_full(entry, entry_clear);
}

/* One without a lifetime stays too, so that the name server isn't asked for that at each connection. */
static Entry *entry_find(const char *name, guint64 epoch) {
    Entry *entry = g_hash_table_lookup(entries, name);
    if (!entry || entry->epoch != epoch)
        return NULL;
    return boot_time() - entry->resolved < (entry->lifetime > 0 ? entry->lifetime : LIFETIME_LIMIT) ? entry : NULL;
}

static void learner_main(void *data) {
    Entry *entry = data;
    gint64 lifetime = lookup_time_to_live(entry->name, entry->addresses) * SECONDS;
    entry->lifetime = MIN(lifetime, LIFETIME_LIMIT);
    entry_release(entry);
    learners--;
}

static void entry_add(const char *name, GArray *addresses, guint64 epoch, gint64 resolved) {
    if (g_hash_table_size(entries) >= NAMES_LIMIT)
        g_hash_table_remove_all(entries);
    Entry *entry = g_rc_box_new(Entry);
    *entry = (Entry){g_strdup(name), g_array_copy(addresses), epoch, resolved};
    g_hash_table_replace(entries, entry->name, entry);
    learners++;
    fiber_spawn(learner_main, g_rc_box_acquire(entry));
}

GArray *lookup_cached(const char *name, int *failure) {
    if (!entries)
        entries = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, entry_release);
    guint64 epoch = epoch_now();
    const Entry *entry = entry_find(name, epoch);
    if (entry && entry->lifetime > 0) {
        *failure = 0;
        return g_array_copy(entry->addresses);
    }
    gint64 began = boot_time();
    GArray *addresses = lookup_name(name, failure);
    if (addresses && addresses->len > 0 && learners < LEARNERS_LIMIT && !entry_find(name, epoch))
        entry_add(name, addresses, epoch, began);
    return addresses;
}

void lookup_forget(const char *name) {
    if (entries)
        g_hash_table_remove(entries, name);
}
