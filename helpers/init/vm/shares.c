#include "helpers/init/vm/shares.h"

#include "common/base/path.h"
#include "common/spawn/loop.h"
#include "common/system/mount-table.h"

/* A path to its VmShareKind. */
static GHashTable *first_shares;
/* "ID POINT" for each mount that the tree was built with. */
static GHashTable *first_mounts;
static int table_changes = -1;
static bool announced;

static GHashTable *names_new(void) {
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

void shares_add(const char *path, VmShareKind kind) {
    if (!first_shares)
        first_shares = names_new();
    g_hash_table_insert(first_shares, g_strdup(path), GUINT_TO_POINTER(kind));
}

static char *mount_name(const MountEntry *entry) {
    return g_strdup_printf("%" G_GUINT64_FORMAT " %s", entry->id, entry->point);
}

bool shares_begin(GError **error) {
    table_changes = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    if (table_changes < 0)
        return error_errno(error, "cannot open the mount table");
    g_autoptr(GPtrArray) table = mount_table_read(error);
    if (!table)
        return false;
    first_mounts = names_new();
    for (unsigned i = 0; i < table->len; i++)
        g_hash_table_add(first_mounts, mount_name(table->pdata[i]));
    return true;
}

static int share_compare(const void *a, const void *b) {
    return strcmp(dict_string(*(GVariant *const *)a, "path"), dict_string(*(GVariant *const *)b, "path"));
}

/* Parents come first. The kernel uses an ID again, so a first mount that has gone is forgotten. */
static GVariant *shares_list(GPtrArray *table) {
    g_autoptr(GPtrArray) shares = dicts_new();
    g_autoptr(GHashTable) before = g_steal_pointer(&first_mounts);
    first_mounts = names_new();
    for (unsigned i = 0; i < table->len; i++) {
        const MountEntry *entry = table->pdata[i];
        if (!path_within(entry->point, VM_ROOT) || str_equal(entry->point, VM_ROOT))
            continue;
        const char *path = entry->point + strlen(VM_ROOT);
        g_autofree char *name = mount_name(entry);
        void *kind = GUINT_TO_POINTER(VM_SHARE_LATE);
        if (g_hash_table_contains(before, name)) {
            g_hash_table_add(first_mounts, g_steal_pointer(&name));
            if (!g_hash_table_lookup_extended(first_shares, path, NULL, &kind))
                continue;
        }
        dicts_add(shares, dict_new("path", value_bytes(path), "kind", value_number(GPOINTER_TO_UINT(kind)), NULL));
    }
    g_ptr_array_sort(shares, share_compare);
    return dicts_pack(shares);
}

void shares_forget_announced(void) {
    announced = false;
}

void shares_announce(Channel *channel) {
    if (table_changes < 0)
        return;
    bool changed = poll(&(struct pollfd){table_changes, POLLPRI}, 1, 0) > 0;
    if (announced && !changed)
        return;
    g_autoptr(GPtrArray) table = mount_table_read(NULL);
    announced = table != NULL;
    if (table)
        channel_send(channel, "shares", 0, dict_new("shares", shares_list(table), NULL));
}

void shares_prepare(void) {
    loop_want(table_changes, POLLPRI);
}

void shares_dispatch(Channel *channel) {
    if (!loop_ready(table_changes))
        return;
    announced = false;
    shares_announce(channel);
}
