#include "service/audit/paths.h"

#include "common/base/path.h"
#include "common/system/mount-table.h"
#include "service/backend/backend.h"

#define MOUNTS_LIFETIME (1 * SECONDS)
/* The kernel's own form of a device's number. */
#define MINOR_BITS 20

static char *names_join(const char *names, size_t size) {
    GString *path = g_string_new(size > 0 ? NULL : "/");
    for (size_t end = size; end > 0;) {
        const char *before = memrchr(names, '\0', end - 1);
        size_t start = before ? (size_t)(before + 1 - names) : 0;
        g_string_append_c(path, '/');
        g_string_append_len(path, names + start, (gssize)(end - 1 - start));
        end = start;
    }
    return g_string_free(path, false);
}

static void mounts_refresh(Trail *trail) {
    const Backend *backend = backend_of(trail->sandbox);
    if (trail->mounts && !deadline_passed(trail->mounts_at + MOUNTS_LIFETIME))
        return;
    GPtrArray *table = backend->contact(trail->sandbox) == CONTACT_OPEN
                           ? mount_table_read_of(backend->leader(trail->sandbox), NULL)
                           : NULL;
    if (!table)
        return;
    g_clear_pointer(&trail->mounts, g_ptr_array_unref);
    trail->mounts = table;
    trail->mounts_at = g_get_monotonic_time();
}

/* Where the sandbox's own mounts, which nothing inside can change, have that part of a file system. */
static char *path_place(Trail *trail, guint32 number, const char *inner) {
    g_autofree char *device = g_strdup_printf("%u:%u", number >> MINOR_BITS, number & ((1U << MINOR_BITS) - 1));
    const MountEntry *best = NULL;
    mounts_refresh(trail);
    if (!trail->mounts)
        return g_strconcat("(unknown)", inner, NULL);
    for (unsigned i = 0; i < trail->mounts->len; i++) {
        const MountEntry *entry = trail->mounts->pdata[i];
        bool shows = str_equal(entry->device, device) && path_within(inner, entry->root);
        if (shows && (!best || strlen(entry->root) > strlen(best->root)))
            best = entry;
    }
    return best ? path_rebase(inner, best->root, best->point) : g_strconcat("(private)", inner, NULL);
}

char *recorded_path(Trail *trail, const RecorderPath *path, const char *names) {
    g_autofree char *joined = names_join(names, path->size);
    g_autofree char *placed = path->device && !path->cut ? path_place(trail, path->device, joined) : NULL;
    return g_strconcat(path->cut ? "..." : "", placed ? placed : joined, path->deleted ? " (deleted)" : "", NULL);
}
