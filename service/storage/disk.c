#include "service/storage/disk.h"

#include "common/protocol/program-file.h"
#include "service/model/audit.h"
#include "service/model/workers.h"
#include "service/policy/admission.h"
#include "service/policy/limits.h"
#include "service/policy/policy.h"
#include "service/storage/checkpoint-store.h"
#include "service/storage/layers.h"
#include "service/storage/memories.h"
#include "service/storage/trash-care.h"
#include "service/storage/volume.h"

#include <sys/stat.h>

/* Measuring a large home takes at most about a tenth of the time. */
#define MEASURE_REST 10
#define MEASURE_PATIENCE (600 * SECONDS)
#define MISSES_LIMIT 5
#define TIDYING_ROOM ((guint64)1 << 20)

typedef struct {
    Usage volumes; /* and layers */
    FiberLock shedding;
    FiberLock filling;
} Account;

static Account *account_of(uid_t owner) {
    static GHashTable *accounts;
    accounts = accounts ? accounts : g_hash_table_new(NULL, NULL);
    if (!g_hash_table_contains(accounts, GUINT_TO_POINTER(owner)))
        g_hash_table_insert(accounts, GUINT_TO_POINTER(owner),
                            g_memdup2(&(Account){.volumes.disk_stale = true}, sizeof(Account)));
    return g_hash_table_lookup(accounts, GUINT_TO_POINTER(owner));
}

static Usage *volumes_usage(uid_t owner) {
    return &account_of(owner)->volumes;
}

bool disk_is_limited(const Sandbox *sandbox) {
    return sandbox_setting(sandbox, SETTING_DISK) != QUANTITY_NONE || policy_number("UserDiskMax") != QUANTITY_NONE;
}

/* skip, which may be NULL, has paths directly below the folders. */
static GVariant *folders_walk(uid_t owner, const char *const *folders, const char *const *skip) {
    GVariant *request = dict_new("paths", value_bytes_list(folders), "skip", value_bytes_list(skip), NULL);
    return workers_run(&(Job){.name = "measure", .user = owner, .request = request, .timeout = MEASURE_PATIENCE}, NULL);
}

static void folder_measure(uid_t owner, const char *const *folders, const char *const *skip, Usage *usage) {
    gint64 began = g_get_monotonic_time();
    if (!deadline_passed(usage->measure_after))
        return;
    usage->measure_after = DEADLINE_NEVER;
    usage->disk_stale = false;
    g_autoptr(GVariant) reply = folders_walk(owner, folders, skip);
    bool whole = dict_flag(reply, "whole");
    usage->measure_after = deadline_in((g_get_monotonic_time() - began) * MEASURE_REST);
    usage->disk_stale = usage->disk_stale || !whole;
    usage->disk = MAX(dict_number(reply, "size"), whole ? 0 : usage->disk);
    usage->disk_misses = whole ? 0 : usage->disk_misses + 1;
}

void disk_volumes_changed(uid_t owner) {
    volumes_usage(owner)->disk_stale = true;
}

/* The owner can't make these smaller, so they count only towards the user's total. */
static GPtrArray *program_files_list(const Sandbox *sandbox) {
    GPtrArray *paths = list_new();
    g_ptr_array_add(paths, g_build_filename(sandbox->folder, PROGRAMS_FILE, NULL));
    g_ptr_array_add(paths, g_build_filename(sandbox->folder, PROGRAMS_OLDER, NULL));
    return paths;
}

static guint64 program_files_size(const Sandbox *sandbox) {
    g_autoptr(GPtrArray) paths = program_files_list(sandbox);
    guint64 size = 0;
    struct stat st;
    for (const char *const *path = list_strv(paths); *path; path++)
        size += stat(*path, &st) == 0 ? (guint64)st.st_size : 0;
    return size;
}

void disk_measure(Sandbox *sandbox) {
    g_autoptr(GPtrArray) programs = program_files_list(sandbox);
    if (sandbox->usage.disk_stale)
        disk_volumes_changed(sandbox->owner);
    if (sandbox->usage.disk_stale || sandbox_is_up(sandbox))
        folder_measure(sandbox->owner, STRV(sandbox->folder), list_strv(programs), &sandbox->usage);
}

bool disk_has_files(const Sandbox *sandbox) {
    GPtrArray *trees = sandbox->record->trees;
    g_autoptr(GPtrArray) folders = list_new();
    g_ptr_array_add(folders, g_build_filename(sandbox->folder, "home", NULL));
    for (unsigned i = 0; i < trees->len; i++)
        g_ptr_array_add(folders,
                        g_build_filename(sandbox->folder, ((const Tree *)trees->pdata[i])->upper, "data", NULL));
    g_autoptr(GVariant) reply = folders_walk(sandbox->owner, list_strv(folders), NULL);
    return !dict_flag(reply, "whole") || dict_number(reply, "files") > 0;
}

/* Its folder never changes. Which layers it alone keeps can, but that figure is only for showing and choosing. */
static void entry_measure(TrashEntry *entry) {
    g_autoptr(GPtrArray) layers = layers_kept_only_by(entry);
    g_autoptr(GVariant) own = folders_walk(entry->owner, STRV(entry->folder), NULL);
    g_autoptr(GVariant) below = layers->len > 0 ? folders_walk(entry->owner, list_strv(layers), NULL) : NULL;
    entry->measured = dict_flag(own, "whole");
    entry->own_size = dict_number(own, "size");
    entry->size = entry->own_size + dict_number(below, "size");
}

guint64 disk_measure_trash(uid_t owner) {
    g_autoptr(GPtrArray) entries = trash_entries_of(owner);
    guint64 total = 0;
    for (unsigned i = 0; i < entries->len; i++) {
        TrashEntry *entry = entries->pdata[i];
        if (!entry->measured)
            entry_measure(entry);
        total += entry->size;
    }
    return total;
}

static void user_measure(uid_t owner) {
    g_autoptr(GPtrArray) sandboxes = sandboxes_of(owner);
    g_autofree char *layers = layer_path(owner, "");
    g_autofree char *volumes = volume_path(owner, "");
    for (unsigned i = 0; i < sandboxes->len; i++)
        if (!sandbox_is_up(sandboxes->pdata[i]))
            disk_measure(sandboxes->pdata[i]);
    disk_measure_trash(owner);
    g_autoptr(GPtrArray) leaving = layers_leaving(owner);
    if (volumes_usage(owner)->disk_stale)
        folder_measure(owner, STRV(volumes, layers), list_strv(leaving), volumes_usage(owner));
}

static void user_measure_afresh(uid_t owner) {
    /* A walk that is under way may have missed the last change. */
    while (volumes_usage(owner)->measure_after == DEADLINE_NEVER)
        fiber_sleep(50 * MSEC);
    volumes_usage(owner)->measure_after = 0;
    disk_volumes_changed(owner);
    user_measure(owner);
}

/* Dispensable memory and the trash go before anything is refused or paused. */
static void trash_shed(uid_t owner) {
    g_autoptr(FiberLock) held = fiber_lock(&account_of(owner)->shedding);
    if (disk_user_excess(owner) == 0)
        return;
    if (!memories_shed(owner) && !trash_oldest(owner))
        return;
    user_measure_afresh(owner);
    while (disk_user_excess(owner) > 0 && trash_oldest(owner)) {
        if (!trash_delete(trash_oldest(owner), "user-disk", NULL))
            return;
        user_measure_afresh(owner);
    }
}

void disk_measure_user(uid_t owner) {
    trash_relieve_disk();
    if (policy_number("UserDiskMax") == QUANTITY_NONE)
        return;
    user_measure(owner);
    trash_shed(owner);
}

static guint64 excess_over(guint64 size, guint64 limit) {
    return size - MIN(size, limit);
}

static guint64 user_total(uid_t owner) {
    g_autoptr(GPtrArray) sandboxes = policy_number("UserDiskMax") == QUANTITY_NONE ? NULL : sandboxes_of(owner);
    guint64 total = volumes_usage(owner)->disk + (sandboxes ? checkpoint_stores_size(owner) : 0);
    for (unsigned i = 0; sandboxes && i < sandboxes->len; i++)
        total += ((Sandbox *)sandboxes->pdata[i])->usage.disk + program_files_size(sandboxes->pdata[i]);
    g_autoptr(GPtrArray) entries = sandboxes ? trash_entries_of(owner) : NULL;
    for (unsigned i = 0; entries && i < entries->len; i++)
        total += ((TrashEntry *)entries->pdata[i])->own_size;
    return total;
}

guint64 disk_user_excess(uid_t owner) {
    return excess_over(user_total(owner), policy_number("UserDiskMax"));
}

guint64 disk_user_room(uid_t owner) {
    guint64 limit = policy_number("UserDiskMax");
    trash_relieve_disk();
    if (limit == QUANTITY_NONE)
        return QUANTITY_NONE;
    user_measure_afresh(owner);
    trash_shed(owner);
    guint64 trash = disk_measure_trash(owner);
    return excess_over(limit, excess_over(user_total(owner), trash));
}

guint64 disk_spare_room(uid_t owner) {
    return MIN(disk_margin() / 2, excess_over(policy_number("UserDiskMax"), user_total(owner)));
}

FiberLock *disk_claim_room(uid_t owner) {
    return policy_number("UserDiskMax") == QUANTITY_NONE ? NULL : fiber_lock(&account_of(owner)->filling);
}

/* A restored snapshot's is counted only once. */
guint64 disk_own_total(const Sandbox *sandbox) {
    const Record *record = sandbox->record;
    const Memory *own = record->memory;
    guint64 total = sandbox->usage.disk + (own ? own->bytes : 0);
    for (unsigned i = 0; i < record->snapshots->len; i++) {
        const Memory *memory = ((const Snapshot *)record->snapshots->pdata[i])->memory;
        if (memory && !(own && str_equal(own->layer, memory->layer)))
            total += memory->bytes;
    }
    return total;
}

guint64 disk_own_room(Sandbox *sandbox) {
    guint64 limit = sandbox_setting(sandbox, SETTING_DISK);
    if (limit == QUANTITY_NONE)
        return QUANTITY_NONE;
    disk_measure(sandbox);
    return excess_over(limit, disk_own_total(sandbox));
}

static guint64 disk_excess(const Sandbox *sandbox) {
    guint64 own = excess_over(disk_own_total(sandbox), sandbox_setting(sandbox, SETTING_DISK));
    guint64 all = disk_user_excess(sandbox->owner);
    return MAX(own, all);
}

void disk_tolerate(Sandbox *sandbox) {
    sandbox->usage.disk_tolerated = disk_excess(sandbox) + TIDYING_ROOM;
    sandbox->usage.disk_misses = 0;
    volumes_usage(sandbox->owner)->disk_misses = 0;
}

char *disk_check_limit(Sandbox *sandbox) {
    Usage *usage = &sandbox->usage;
    trash_shed(sandbox->owner);
    guint64 excess = disk_excess(sandbox);
    /* A rename can end one walk early, but a tree that defeats every walk must not be a way round the limit. */
    bool unmeasurable =
        disk_is_limited(sandbox) && MAX(usage->disk_misses, volumes_usage(sandbox->owner)->disk_misses) >= MISSES_LIMIT;
    usage->disk_tolerated = excess == 0 ? 0 : MIN(usage->disk_tolerated, excess + TIDYING_ROOM);
    if (sandbox->state != STATE_RUNNING || (excess <= usage->disk_tolerated && !unmeasurable))
        return NULL;
    disk_tolerate(sandbox);
    /* Nothing is left that could write, or be lost. */
    if (!sandbox_may_act(sandbox))
        return NULL;
    guint64 own = sandbox_setting(sandbox, SETTING_DISK);
    bool total = own == QUANTITY_NONE || (disk_own_total(sandbox) <= own && !unmeasurable);
    guint64 limit = total ? policy_number("UserDiskMax") : own;
    g_autofree char *shown = size_format(limit);

    audit(sandbox, EVENT_LIMIT, dict_new("limit", value_text(total ? "user-disk" : "disk"), NULL),
          total ? "its owner stores more than the %s that the policy allows" : "stores more than its disk limit of %s",
          shown);
    return g_strdup_printf("limit %s %" G_GUINT64_FORMAT "\n", total ? "user-disk" : "disk", limit);
}

static bool room_check(uid_t owner, GError **error) {
    g_autofree char *room = size_format(policy_number("UserDiskMax"));
    if (disk_user_excess(owner) != 0)
        return error_set(error, ERROR_LIMIT,
                         "your sandboxes and volumes store more than the %s that the administrator's policy allows: "
                         "remove some",
                         room);
    return true;
}

bool quota_check_new(uid_t owner, GError **error) {
    if (!admission_check_count(owner, error))
        return false;
    return room_check(owner, error);
}

bool quota_check_room(uid_t owner, GError **error) {
    disk_measure_user(owner);
    return room_check(owner, error);
}
