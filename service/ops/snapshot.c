#include "service/ops/snapshot.h"

#include "common/base/text.h"
#include "service/lifecycle/archive.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/timers.h"
#include "service/model/audit.h"
#include "service/model/store.h"
#include "service/ops/capture.h"
#include "service/ops/trash.h"
#include "service/storage/disk.h"
#include "service/storage/trash-care.h"
#include "service/storage/tree.h"

/* They are in the record, which is written often. */
#define COMMANDS_SIZE_LIMIT ((size_t)1 << 20)
#define SNAPSHOTS_LIMIT 256
#define BEFORE_RESTORE "before-restore"
/* Of the states before earlier restores. They don't count towards the other limit. */
#define SUPERSEDED_LIMIT 32

static Snapshot *snapshot_at(GPtrArray *snapshots, unsigned index) {
    return snapshots->pdata[index];
}

static int snapshot_index(GPtrArray *snapshots, const char *label) {
    for (unsigned i = 0; i < snapshots->len; i++)
        if (str_equal(snapshot_at(snapshots, i)->label, label))
            return (int)i;
    return -1;
}

Snapshot *snapshot_find(const Sandbox *sandbox, const char *label, GError **error) {
    GPtrArray *snapshots = sandbox->record->snapshots;
    g_autofree char *shown = text_quote(label);
    int index = snapshot_index(snapshots, label);
    if (sandbox_check_usable(sandbox, error) && index < 0)
        error_format(error, ERROR_NOT_FOUND, "'%s' has no snapshot %s; `sandboxctl snapshots %s` lists those it has",
                     sandbox->name, shown, sandbox->name);
    return index < 0 || sandbox->state == STATE_REMOVED ? NULL : coded_ref(snapshots->pdata[index]);
}

static GVariant *snapshot_describe(const Sandbox *sandbox, const Snapshot *snapshot) {
    bool has_workspace = !sandbox_project(sandbox) || (trees_hold_project(snapshot->trees) && !snapshot->direct);
    return dict_new("label", value_text(snapshot->label), "created", value_number(snapshot->created), "workspace",
                    value_flag(has_workspace), "memory", value_flag(snapshot->memory != NULL), NULL);
}

GVariant *snapshots_describe(const Sandbox *sandbox) {
    GPtrArray *snapshots = sandbox->record->snapshots;
    g_autoptr(GPtrArray) rows = dicts_new();
    for (unsigned i = 0; i < snapshots->len; i++)
        dicts_add(rows, snapshot_describe(sandbox, snapshots->pdata[i]));
    return dicts_pack(rows);
}

/* A suspended sandbox's memory is saved already, and fits its trees as they are. */
static GPtrArray *state_capture(Sandbox *sandbox, const Caller *caller, Memory **memory, GPtrArray *notices,
                                GError **error) {
    if (!sandbox->record->memory)
        return machine_capture(sandbox, caller, memory, notices, error);
    *memory = coded_copy(sandbox->record->memory);
    (*memory)->dispensable = false;
    g_autoptr(GPtrArray) trees = trees_capture(sandbox, false, error);
    if (!trees || (sandbox_shares_project(sandbox) && !trees_add_project(trees, sandbox, caller, notices, error)))
        return NULL;
    return g_steal_pointer(&trees);
}

static size_t commands_size(const Memory *memory) {
    size_t size = 0;
    for (unsigned i = 0; memory && i < memory->commands->len; i++)
        size += g_variant_get_size(memory->commands->pdata[i]);
    return size;
}

static bool commands_fit(const Sandbox *sandbox, const Memory *memory, GError **error) {
    GPtrArray *snapshots = sandbox->record->snapshots;
    size_t size = commands_size(memory);
    for (unsigned i = 0; memory && i < snapshots->len; i++)
        size += commands_size(snapshot_at(snapshots, i)->memory);
    if (size > COMMANDS_SIZE_LIMIT)
        return error_set(error, ERROR_LIMIT,
                         "the command lines in the snapshots of '%s' would take more than 1M: delete some snapshots, "
                         "or end some commands",
                         sandbox->name);
    return true;
}

static GVariant *snapshot_add(Sandbox *sandbox, const Caller *caller, const char *label, bool with_memory,
                              GPtrArray *notices, GError **error) {
    g_autoptr(Memory) memory = NULL;
    g_autoptr(GPtrArray) trees =
        with_memory ? state_capture(sandbox, caller, &memory, notices, error) : trees_capture(sandbox, false, error);
    layers_collect(sandbox->owner);
    if (!trees || !commands_fit(sandbox, memory, error))
        return NULL;
    Snapshot *snapshot = coded_new(&snapshot_schema);
    snapshot->label = g_strdup(label);
    snapshot->created = (guint64)(g_get_real_time() / SECONDS);
    list_take(&snapshot->trees, g_steal_pointer(&trees));
    snapshot->direct = with_memory && sandbox_shares_project(sandbox);
    snapshot->memory = g_steal_pointer(&memory);
    g_ptr_array_add(sandbox->record->snapshots, snapshot);
    return g_variant_ref_sink(snapshot_describe(sandbox, snapshot));
}

static void snapshot_audit(Sandbox *sandbox, const Caller *caller, const char *action, const char *label) {
    audit(sandbox, EVENT_SNAPSHOT,
          dict_new("action", value_text(action), "label", value_text(label), "caller-uid", value_number(caller->uid),
                   NULL),
          "snapshot %s: %s", label, action);
}

static unsigned superseded_count(GPtrArray *snapshots) {
    unsigned count = 0;
    for (unsigned i = 0; i < snapshots->len; i++)
        count += snapshot_at(snapshots, i)->superseded;
    return count;
}

static char *label_choose(const Sandbox *sandbox, const char *given, GError **error) {
    GPtrArray *snapshots = sandbox->record->snapshots;
    guint64 highest = 0;
    guint64 number = 0;
    for (unsigned i = 0; i < snapshots->len; i++)
        if (text_to_number(snapshot_at(snapshots, i)->label, G_MAXINT64, &number))
            highest = MAX(highest, number);
    if (snapshots->len - superseded_count(snapshots) >= SNAPSHOTS_LIMIT)
        error_format(error, ERROR_LIMIT, "'%s' has %d snapshots, which is the limit: delete some", sandbox->name,
                     SNAPSHOTS_LIMIT);
    else if (str_equal(given, BEFORE_RESTORE))
        error_format(error, ERROR_INVALID,
                     "the label '%s' is for the state before the latest restore: choose another label", given);
    else if (given && snapshot_index(snapshots, given) >= 0)
        error_format(error, ERROR_CONFLICT,
                     "'%s' has a snapshot '%s' already: choose another label, or delete that one", sandbox->name,
                     given);
    else if (!given || name_check("snapshot", given, error))
        return given ? g_strdup(given) : g_strdup_printf("%" G_GUINT64_FORMAT, highest + 1);
    return NULL;
}

GVariant *snapshot_take(Sandbox *sandbox, const Request *request, GError **error) {
    const char *given = dict_string(request->options, "label");
    bool with_memory = dict_flag(request->options, "memory");
    g_autoptr(GPtrArray) notices = list_new();
    g_autoptr(LayerHold) hold = layers_hold(sandbox->owner);
    g_autoptr(FiberLock) held = sandbox_claim(sandbox);
    g_autofree char *label = quota_check_room(sandbox->owner, error) ? label_choose(sandbox, given, error) : NULL;
    g_autoptr(Record) before = coded_copy(sandbox->record);
    g_autoptr(GVariant) taken =
        label ? snapshot_add(sandbox, request->caller, label, with_memory, notices, error) : NULL;
    if (!taken || !store_commit(sandbox, before, error))
        return NULL;
    snapshot_audit(sandbox, request->caller, with_memory ? "taken with memory" : "taken", label);
    return g_variant_ref_sink(
        dict_with(taken, "notices", notices->len > 0 ? value_texts(list_strv(notices)) : NULL, NULL));
}

/* If two snapshots are before-restore, the older gets the next numbered label, which is returned. */
static char *before_restore_relabel(Sandbox *sandbox) {
    GPtrArray *snapshots = sandbox->record->snapshots;
    int index = snapshot_index(snapshots, BEFORE_RESTORE);
    guint64 highest = 0;
    if (index == (int)snapshots->len - 1)
        return NULL;
    for (unsigned i = 0; i < snapshots->len; i++) {
        const char *label = snapshot_at(snapshots, i)->label;
        guint64 number = 0;
        if (g_str_has_prefix(label, BEFORE_RESTORE "-") &&
            text_to_number(label + strlen(BEFORE_RESTORE "-"), G_MAXINT64, &number))
            highest = MAX(highest, number);
    }
    char *label = g_strdup_printf(BEFORE_RESTORE "-%" G_GUINT64_FORMAT, highest + 1);
    g_autoptr(Snapshot) old = snapshots->pdata[index];
    Snapshot *relabelled = coded_copy(old);
    string_set(&relabelled->label, label);
    relabelled->superseded = true;
    snapshots->pdata[index] = relabelled;
    return label;
}

/* A program may restore any number of times, so past the limit the oldest of those states goes to the trash. */
static bool superseded_thin(Sandbox *sandbox, const Caller *caller, GError **error) {
    GPtrArray *snapshots = sandbox->record->snapshots;
    unsigned oldest = 0;
    if (superseded_count(snapshots) <= SUPERSEDED_LIMIT)
        return true;
    while (!snapshot_at(snapshots, oldest)->superseded)
        oldest++;
    g_autoptr(Snapshot) snapshot = coded_ref(snapshots->pdata[oldest]);
    if (!trash_put_snapshot(sandbox, snapshot, caller, error))
        return false;
    g_ptr_array_remove(sandbox->record->snapshots, snapshot);
    trash_care_now(sandbox->owner);
    return true;
}

/* One write of the record swaps every tree, so a crash leaves all the old ones or all the new. */
static GVariant *snapshot_swap(Sandbox *sandbox, const Snapshot *snapshot, const Memory *memory, const Caller *caller,
                               GError **error) {
    GPtrArray *trees = snapshot->trees;
    g_autoptr(Record) before = coded_copy(sandbox->record);
    g_autoptr(GPtrArray) notices = list_new();
    g_autoptr(GVariant) kept = snapshot_add(sandbox, caller, BEFORE_RESTORE, before->memory != NULL, notices, error);
    if (!kept)
        return NULL;
    g_autofree char *earlier = before_restore_relabel(sandbox);
    if (!superseded_thin(sandbox, caller, error)) {
        sandbox_roll_back(sandbox, before);
        return NULL;
    }
    for (unsigned i = 0; i < trees->len; i++)
        if (!snapshot->direct || !tree_holds_project(trees->pdata[i]))
            tree_install(sandbox, trees->pdata[i]);
    coded_set(&sandbox->record->memory, memory);
    sandbox->record->stopped_at = g_get_real_time();
    if (!store_commit(sandbox, before, error))
        return NULL;
    sandbox_enter_rest(sandbox);
    snapshot_audit(sandbox, caller, "restored", snapshot->label);
    sandbox->usage.disk_stale = true;
    trees_sweep(sandbox);
    store_delete_queued();
    timers_sync(sandbox);
    return g_variant_ref_sink(dict_with(kept, "earlier", value_text(earlier), NULL));
}

GVariant *snapshot_restore(Sandbox *sandbox, const char *label, const Request *request, GError **error) {
    const Caller *caller = request->caller;
    g_autoptr(LayerHold) hold = layers_hold(sandbox->owner);
    g_autoptr(FiberLock) held = sandbox_claim(sandbox);
    g_autoptr(Snapshot) snapshot = snapshot_find(sandbox, label, error);

    bool applying = apply_is_interrupted(sandbox);
    bool was_up = sandbox_is_up(sandbox);
    if (!snapshot)
        return NULL;
    if (sandbox_is_ephemeral(sandbox) || applying) {
        error_format(error, ERROR_CONFLICT,
                     applying ? "an apply was interrupted: finish or undo it first"
                              : "a throwaway sandbox cannot be restored: fork it");
        return NULL;
    }
    if (!sandbox_is_suspended(sandbox) && !sandbox_stop_locked(sandbox, caller, "restore", error))
        return NULL;
    if (!sandbox_restore_locked(sandbox, error))
        return NULL;
    const Memory *memory = dict_flag(request->options, "cold") ? NULL : snapshot->memory;
    g_autoptr(GVariant) kept = snapshot_swap(sandbox, snapshot, memory, caller, error);
    if (!kept)
        g_prefix_error(error, "not restored, and no file has changed: ");
    if ((was_up || (kept && memory)) && !sandbox_start_locked(sandbox, caller, -1, kept ? error : NULL) && kept) {
        g_prefix_error(error, "restored, but not started again: ");
        return NULL;
    }
    return g_steal_pointer(&kept);
}

bool snapshot_remove(Sandbox *sandbox, const char *label, const Caller *caller, GError **error) {
    g_autoptr(LayerHold) hold = layers_hold(sandbox->owner);
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    g_autoptr(Snapshot) snapshot = snapshot_find(sandbox, label, error);
    g_autoptr(Record) before = coded_copy(sandbox->record);

    if (!snapshot)
        return false;
    g_ptr_array_remove(sandbox->record->snapshots, snapshot);
    if (!store_commit(sandbox, before, error))
        return false;
    snapshot_audit(sandbox, caller, "deleted", label);
    layers_collect(sandbox->owner);
    return true;
}

static char *home_key(const char *name) {
    return g_strconcat("home-", name, NULL);
}

bool home_save(Sandbox *sandbox, const char *name, const Caller *caller, GError **error) {
    g_autoptr(LayerHold) hold = layers_hold(sandbox->owner);
    g_autoptr(FiberLock) held = sandbox_claim(sandbox);
    g_autofree char *key = home_key(name);
    g_autoptr(GVariant) seed = name_check("template", name, error) && quota_check_room(sandbox->owner, error)
                                   ? seed_capture(sandbox, error)
                                   : NULL;
    layers_collect(sandbox->owner);
    if (!seed || !pin_set(sandbox->owner, key, dict_with(seed, "expires", value_number(PIN_FOREVER), NULL), error))
        return false;
    snapshot_audit(sandbox, caller, "saved as a template", name);
    return true;
}

GVariant *home_find(uid_t owner, const char *name, GError **error) {
    g_autofree char *key = home_key(name);
    g_autofree char *shown = text_quote(name);
    GVariant *pin = pin_get(owner, key);
    if (!pin)
        error_format(error, ERROR_NOT_FOUND, "you have no saved home %s; `sandboxctl template save` makes one", shown);
    return pin;
}

bool home_forget(uid_t owner, const char *name, GError **error) {
    g_autofree char *key = home_key(name);
    g_autoptr(GVariant) pin = home_find(owner, name, error);
    if (!pin || !pin_set(owner, key, NULL, error))
        return false;
    layers_collect(owner);
    return true;
}
