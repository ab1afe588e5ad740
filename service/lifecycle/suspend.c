#include "service/lifecycle/suspend.h"

#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/saving.h"
#include "service/model/store.h"
#include "service/storage/layers.h"

bool sandbox_can_suspend(const Sandbox *sandbox) {
    return !sandbox_is_ephemeral(sandbox) && saving_check(sandbox, NULL);
}

/* Leaves the machine held if it succeeds. */
static bool memory_store(Sandbox *sandbox, bool asked, GPtrArray *notices, GError **error) {
    g_autoptr(LayerHold) hold = layers_hold(sandbox->owner);
    Saving saving = {.unasked = !asked};
    if (!backend_of(sandbox)->flush(sandbox, error) || !saving_begin(&saving, sandbox, error))
        return false;
    g_autoptr(Memory) memory = saving_finish(&saving, notices, error);
    if (memory && layers_sync(sandbox->owner, error)) {
        g_autoptr(Record) before = coded_copy(sandbox->record);
        memory->dispensable = !asked && memory->tasks == 0;
        coded_set(&sandbox->record->memory, memory);
        if (store_commit(sandbox, before, error))
            return true;
    }
    saving_proceed(sandbox);
    return false;
}

bool sandbox_suspend_locked(Sandbox *sandbox, const Caller *caller, const char *reason, GPtrArray *notices,
                            GError **error) {
    if (sandbox_is_suspended(sandbox))
        return true;
    if (!sandbox_check_usable(sandbox, error) || !saving_check(sandbox, error))
        return false;
    if (sandbox_is_ephemeral(sandbox))
        return error_set(error, ERROR_CONFLICT, "a throwaway sandbox cannot be suspended: snapshot it, and fork that");
    if (!memory_store(sandbox, caller != NULL, notices, error))
        return false;
    g_hash_table_remove_all(sandbox->processes);
    backend_of(sandbox)->leave(sandbox);
    return sandbox_stop_locked(sandbox, caller, reason, error);
}
