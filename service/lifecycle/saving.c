#include "service/lifecycle/saving.h"

#include "service/lifecycle/process.h"
#include "service/model/store.h"
#include "service/storage/disk.h"
#include "service/storage/layers.h"
#include "service/storage/memories.h"

/* For what is saved beside the guest's RAM, which is mostly the commands' output. */
#define PARTS_MARGIN ((guint64)600 << 20)

bool saving_check(const Sandbox *sandbox, GError **error) {
    const char *obstacle = sandbox->record->save_obstacle;
    if (!backend_of(sandbox)->hold)
        return error_set(
            error, ERROR_UNSUPPORTED,
            "only a virtual machine's memory can be saved, and '%s' has --isolation %s: `sandboxctl set %s "
            "--isolation vm` changes that",
            sandbox->name, backend_of(sandbox)->name, sandbox->name);
    if (!sandbox_is_up(sandbox))
        return error_set(error, ERROR_CONFLICT, "'%s' is %s, so it has no memory to save", sandbox->name,
                         state_name(sandbox->state));
    if (!obstacle || *obstacle)
        return error_set(error, ERROR_UNSUPPORTED, "the memory of '%s' can't be saved: %s", sandbox->name,
                         obstacle ? obstacle : "it was started by an earlier release, so stop it and start it again");
    return true;
}

static void copy_main(void *data) {
    Saving *saving = data;
    guint64 most = MIN(saving->sandbox->record->vm_memory, G_MAXUINT64 - PARTS_MARGIN) + PARTS_MARGIN;
    guint64 room = MIN(saving->own_room, saving->user_room);
    saving->memory = memory_keep(saving->sandbox, saving->saved, MIN(room, most), &saving->failure);
}

bool saving_begin(Saving *saving, Sandbox *sandbox, GError **error) {
    const Backend *backend = backend_of(sandbox);
    bool paused = sandbox->state == STATE_PAUSED;
    saving->sandbox = sandbox;
    g_autoptr(FiberLock) claim = disk_claim_room(sandbox->owner);
    saving->own_room = disk_own_room(sandbox);
    saving->user_room = disk_user_room(sandbox->owner);
    if (saving->unasked)
        saving->user_room = disk_spare_room(sandbox->owner);
    /* A guest that is frozen can't answer, so it runs for that moment. */
    if (paused && !backend->resume(sandbox, error))
        return false;
    saving->saved = backend->hold(sandbox, error);
    if (paused)
        backend->quiesce(sandbox, NULL);
    if (!saving->saved)
        return error_prefix(error, "cannot save the memory of '%s': ", sandbox->name);
    saving->claim = g_steal_pointer(&claim);
    subtask_begin(&saving->copying, copy_main, saving);
    return true;
}

static void limit_explain(const Saving *saving, GError **error) {
    bool own = saving->own_room <= saving->user_room;
    g_autofree char *room = size_format(MIN(saving->own_room, saving->user_room));
    const char *other = saving->unasked ? "the space to spare" : "the policy's UserDiskMax=";
    error_format(error, ERROR_LIMIT, "'%s' is unchanged: %s, and %s leaves only %s. %s", saving->sandbox->name,
                 saving->failure->message, own ? "its --disk" : other, room,
                 own ? "Raise that, or delete a snapshot" : "Remove some sandboxes or snapshots");
}

Memory *saving_finish(Saving *saving, GPtrArray *notices, GError **error) {
    Sandbox *sandbox = saving->sandbox;
    subtask_join(&saving->copying);
    g_autoptr(FiberLock) claim = saving->claim;
    g_autoptr(Wire) saved = saving->saved;
    g_autoptr(GError) failure = saving->failure;
    if (error_is(failure, ERROR_LIMIT)) {
        limit_explain(saving, error);
        return NULL;
    }
    if (failure) {
        g_propagate_prefixed_error(error, g_steal_pointer(&failure), "'%s' is unchanged: ", sandbox->name);
        return NULL;
    }
    saving->memory->tasks = backend_of(sandbox)->tasks(sandbox);
    saving->memory->ran = saving->memory->tasks ? MAX(g_get_real_time() - sandbox->record->started_at, 0) : 0;
    if (notices && dict_string(saved->body, "changed"))
        g_ptr_array_add(notices,
                        g_strdup_printf("a program has %s open, which has been deleted or replaced, so it will "
                                        "lose that file when it goes on from the saved memory",
                                        dict_string(saved->body, "changed")));
    return saving->memory;
}

void saving_proceed(Sandbox *sandbox) {
    backend_of(sandbox)->proceed(sandbox);
}

/* A full disk must not keep the owner from making room. The launcher refuses a memory that its disk has outrun. */
void memory_give_up(Sandbox *sandbox) {
    g_autoptr(Memory) memory = g_steal_pointer(&sandbox->record->memory);
    processes_abandon_saved(sandbox, memory);
    layers_collect(sandbox->owner);
    store_save(sandbox, NULL);
}
