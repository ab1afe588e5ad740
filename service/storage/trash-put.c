#include "service/storage/trash-put.h"

#include "service/model/store.h"
#include "service/storage/disk.h"
#include "service/storage/trash-care.h"
#include "service/storage/trash-holds.h"

/* A throwaway's files were never meant to stay, unless it has a copy of the project to work in. */
static bool sandbox_is_worth_keeping(const Sandbox *sandbox) {
    if (sandbox->state == STATE_NEW || !sandbox_is_durable(sandbox))
        return false;
    return !sandbox_is_ephemeral(sandbox) || sandbox->record->snapshots->len > 0 || disk_has_files(sandbox);
}

bool trash_put_sandbox(Sandbox *sandbox, TrashKind kind, GError **error) {
    bool damaged = sandbox->state == STATE_DAMAGED;
    if (!sandbox_is_worth_keeping(sandbox))
        return store_throw_away(sandbox->folder, error);
    g_free(sandbox->dropped);
    sandbox->dropped = holds_of_sandbox(sandbox);
    if (!trash_is_enabled())
        return store_throw_away(sandbox->folder, error);
    g_autofree char *caches = g_build_filename(sandbox->folder, "caches", NULL);
    store_throw_away(caches, NULL);
    /* A full disk must not keep a sandbox from being removed. The stored record then only lacks the stop. */
    if (!damaged)
        store_save(sandbox, NULL);
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->saving);
    g_autoptr(TrashEntry) entry =
        trash_entry_new(sandbox->owner, sandbox->id, sandbox->name, kind, damaged ? NULL : sandbox->record);
    trash_entry_set_holds(entry, sandbox->dropped);
    if (trash_add(entry, sandbox->folder, error))
        return true;
    return error_prefix(error, "not removed (--purge deletes it for good): ");
}
