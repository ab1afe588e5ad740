#include "service/ops/trash.h"

#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "service/backend/freeze.h"
#include "service/model/store.h"
#include "service/ops/capture.h"
#include "service/ops/derive.h"
#include "service/ops/review.h"
#include "service/storage/disk.h"
#include "service/storage/trash-care.h"
#include "service/storage/trash-holds.h"
#include "service/storage/tree.h"

#include <sys/stat.h>

/* A sandbox that nobody can find: a stopped fork that lies on trees. Without a home among them, it has a new one. */
static Sandbox *fork_outline(const Sandbox *parent, GPtrArray *trees) {
    Record *record = derive_fork_record(parent);
    record->name = g_strdup(parent->name);
    record->parent = g_strdup(parent->name);
    record->aside = true;
    record->reviewed = parent->record->reviewed;
    record->no_checkpoints = parent->record->no_checkpoints;
    record->started_at = g_get_real_time();
    record->created = (guint64)(record->started_at / SECONDS);

    g_autofree char *id = id_generate();
    Sandbox *outline = sandbox_blank(parent->owner, id);
    sandbox_take_record(outline, record);
    derive_seed_trees(outline);
    for (unsigned i = 0; i < trees->len; i++)
        tree_install(outline, trees->pdata[i]);
    return outline;
}

static bool private_copy(Sandbox *sandbox, const char *draft, GError **error) {
    g_autofree char *source = g_build_filename(sandbox->folder, PRIVATE_STORE, NULL);
    g_autofree char *target = g_build_filename(draft, PRIVATE_STORE, NULL);
    g_autofree char *index = g_strconcat(target, ".index", NULL);
    GVariant *request = dict_new("source", value_bytes(source), "target", value_bytes(target), NULL);
    g_autoptr(GVariant) reply = trees_run(sandbox, "capture", request, NULL, error);
    unlink(index);
    return reply != NULL;
}

static bool draft_fill(Sandbox *sandbox, const Sandbox *outline, TrashKind kind, const char *draft, GError **error) {
    const Tree *layered = record_tree(outline->record, "home");
    g_autofree char *home = g_build_filename(draft, "home", NULL);
    if (!layered && mkdir(home, 0700) < 0)
        return error_errno(error, "cannot make %s", home);
    if (kind == TRASH_DISCARD && !sandbox_is_reviewed(sandbox) && !private_copy(sandbox, draft, error))
        return false;
    return store_write_record(draft, outline->record, error);
}

/* An entry for a part of a sandbox that goes on. It is on the disk at the end. */
static TrashEntry *part_put(Sandbox *sandbox, GPtrArray *trees, TrashKind kind, const char *holds, GError **error) {
    g_autoptr(Sandbox) outline = fork_outline(sandbox, trees);
    g_autoptr(TrashEntry) entry = trash_entry_new(sandbox->owner, outline->id, sandbox->name, kind, outline->record);
    g_autofree char *draft = trash_draft_make(entry, error);
    if (!draft)
        return NULL;
    trash_entry_set_holds(entry, holds);
    if (!draft_fill(sandbox, outline, kind, draft, error) || !trash_add(entry, draft, error)) {
        store_throw_away(draft, NULL);
        store_delete_queued();
        return NULL;
    }
    return layers_sync(sandbox->owner, error) ? g_steal_pointer(&entry) : NULL;
}

static void part_audit(Sandbox *sandbox, const TrashEntry *entry, const Caller *caller) {
    audit(sandbox, EVENT_TRASH,
          dict_new("action", value_text("kept"), "entry", value_text(entry->id), "reason",
                   value_text(TRASH_KIND_NAMES[entry->kind]), "caller-uid", value_number(caller->uid), NULL),
          "put in the trash: %s", entry->holds);
}

bool trash_put_snapshot(Sandbox *sandbox, const Snapshot *snapshot, const Caller *caller, GError **error) {
    if (!trash_is_enabled())
        return true;

    g_autofree char *holds = g_strdup_printf("the snapshot '%s'", snapshot->label);
    g_autoptr(TrashEntry) entry = part_put(sandbox, snapshot->trees, TRASH_RESTORE, holds, error);
    if (entry)
        part_audit(sandbox, entry, caller);
    return entry != NULL;
}

/* Without these, a discard has nothing to drop, and says why itself. */
static bool changes_may_exist(const Sandbox *sandbox) {
    g_autofree char *private = g_build_filename(sandbox->folder, PRIVATE_STORE, NULL);
    g_autoptr(GDir) listing = g_dir_open(private, 0, NULL);
    if (!sandbox_check_usable(sandbox, NULL) || apply_is_interrupted(sandbox))
        return false;
    return sandbox_is_reviewed(sandbox) || (listing && g_dir_read_name(listing));
}

static TrashEntry *changes_put(Sandbox *sandbox, GError **error) {
    g_autoptr(GPtrArray) trees = trees_capture_project(sandbox, error);
    layers_collect(sandbox->owner);
    TrashEntry *entry = trees ? part_put(sandbox, trees, TRASH_DISCARD, "changes", error) : NULL;
    if (!entry)
        g_prefix_error(error, "nothing is discarded, since the trash cannot keep it (--purge does without): ");
    return entry;
}

/* *entry is set if there is one, also on failure. The commands stand still from the copy to the end of the discard. */
static GVariant *discard_keeping(Sandbox *sandbox, const Request *request, TrashEntry **entry, GError **error) {
    g_autoptr(LayerHold) hold = layers_hold(sandbox->owner);
    g_autoptr(Freeze) frozen = freeze_begin(sandbox, error);
    if (!frozen)
        return NULL;
    if (!dict_flag(request->options, "purge") && trash_is_enabled() && changes_may_exist(sandbox)) {
        *entry = changes_put(sandbox, error);
        if (!*entry)
            return NULL;
    }
    return review_discard(sandbox, request, error);
}

static void needless_delete(TrashEntry *entry) {
    if (!entry || entry->restoring || !trash_has(entry) || !trash_forget(entry, NULL))
        return;
    store_delete_queued();
    layers_collect(entry->owner);
}

GVariant *trash_discard(Sandbox *sandbox, const Request *request, GError **error) {
    g_autoptr(TrashEntry) entry = NULL;
    g_autoptr(GError) failure = NULL;
    g_autoptr(GVariant) reply = discard_keeping(sandbox, request, &entry, &failure);
    g_auto(GStrv) paths = dict_strings(request->options, "paths");
    g_autofree char *holds = reply ? holds_of_discard(reply, paths[0] == NULL) : NULL;
    /* These refusals come before the first change. After any other failure, some files may be gone. */
    bool refused = error_is(failure, ERROR_NOT_FOUND) || error_is(failure, ERROR_INVALID) ||
                   error_is(failure, ERROR_CONFLICT) || error_is(failure, ERROR_BUSY);
    if (refused || (reply && !holds)) {
        needless_delete(entry);
    } else if (entry) {
        trash_entry_set_holds(entry, holds ? holds : "the changes before a discard that failed");
        trash_save_note(entry, NULL);
        part_audit(sandbox, entry, request->caller);
        trash_care_now(sandbox->owner);
    }
    if (!reply) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return NULL;
    }
    /* A file that was taken back, and that a power cut then emptied, would look like an edit. */
    if (holds && !layers_sync(sandbox->owner, error))
        return NULL;
    return g_variant_ref_sink(dict_with(reply, "dropped", value_text(holds), "trash",
                                        entry ? trash_describe(entry->owner, entry->id) : NULL, NULL));
}

static GVariant *entry_describe(const TrashEntry *entry) {
    gint64 expiry = trash_expiry(entry);
    return dict_new("name", value_text(entry->name), "id", value_text(entry->id),                                    //
                    "time", value_number((guint64)(entry->time / SECONDS)),                                          //
                    "expires", value_number(expiry == DEADLINE_NEVER ? QUANTITY_NONE : (guint64)(expiry / SECONDS)), //
                    "size", value_number(entry->size), "kind", value_text(TRASH_KIND_NAMES[entry->kind]),            //
                    "holds", value_text(entry->holds),                                                               //
                    "workspace", value_bytes(entry->workspace ? entry->workspace : ""), NULL);
}

GVariant *trash_describe(uid_t owner, const char *id) {
    const TrashEntry *entry = trash_find(owner, id);
    return entry ? entry_describe(entry) : NULL;
}

GVariant *trash_list(uid_t owner, const char *id) {
    if (!id)
        disk_measure_trash(owner);
    g_autoptr(GPtrArray) entries = trash_entries_of(owner);
    g_autoptr(GPtrArray) rows = dicts_new();
    for (unsigned i = 0; i < entries->len; i++) {
        const TrashEntry *entry = entries->pdata[i];
        if (!id || str_equal(entry->id, id))
            dicts_add(rows, entry_describe(entry));
    }
    return dicts_pack(rows);
}

GPtrArray *trash_named(uid_t owner, const char *name, GError **error) {
    g_autoptr(GPtrArray) entries = trash_entries_of(owner);
    for (unsigned i = entries->len; i-- > 0;)
        if (!str_equal(((TrashEntry *)entries->pdata[i])->name, name))
            g_ptr_array_remove_index(entries, i);
    if (entries->len == 0 && trash_find(owner, name))
        g_ptr_array_add(entries, trash_entry_ref(trash_find(owner, name)));
    if (entries->len > 0)
        return g_steal_pointer(&entries);
    g_autofree char *shown = text_quote(name);
    error_format(error, ERROR_NOT_FOUND, "your trash has nothing named %s; `sandboxctl trash` lists what it has",
                 shown);
    return NULL;
}

bool trash_empty(uid_t owner, const char *name, GError **error) {
    g_autoptr(GPtrArray) entries = *name ? trash_named(owner, name, error) : trash_entries_of(owner);
    if (!entries)
        return false;
    /* So that the layers are collected once, at the end. */
    g_autoptr(LayerHold) hold = layers_hold(owner);
    for (unsigned i = 0; i < entries->len; i++)
        if (!trash_delete(entries->pdata[i], "request", error))
            return false;
    return true;
}
