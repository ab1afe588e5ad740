#include "service/lifecycle/machine.h"

#include "service/lifecycle/blanks.h"
#include "service/lifecycle/process.h"
#include "service/lifecycle/saving.h"
#include "service/model/project.h"
#include "service/model/store.h"
#include "service/policy/limits.h"
#include "service/storage/layers.h"
#include "service/storage/memories.h"

/* A guest can't give memory back. */
static bool size_check(const Memory *memory, guint64 limit, GError **error) {
    if (memory->dispensable ? memory->vm_memory == limit : memory->vm_memory <= limit)
        return true;
    g_autofree char *needed = size_format(memory->vm_memory);
    return error_set(error, ERROR_UNSUPPORTED, "it needs --memory %s, which is more than its limit now", needed);
}

static GVariant *terms_describe(const Sandbox *sandbox, const Memory *memory) {
    g_autoptr(GPtrArray) shares = shares_in_force(sandbox);
    g_autoptr(GPtrArray) shared = list_new();
    for (unsigned i = 0; i < shares->len; i++) {
        const Share *share = shares->pdata[i];
        if (share->writable && !trees_cover(sandbox->record->trees, share->path))
            list_add(shared, share->path);
    }
    VolumeUse use;
    for (const char *const *text = list_strv(sandbox->record->plan->volumes); *text; text++)
        if (volume_use_parse(*text, NULL, &use, NULL))
            list_add(shared, use.path);
    return g_variant_ref_sink(dict_new("shared", value_bytes_list(list_strv(shared)), "forked",
                                       value_flag(memory->forked), "exact", value_flag(memory->dispensable), NULL));
}

static GVariant *memory_load(Sandbox *sandbox, const Memory *memory, BackendMachine machine, GError **error) {
    if (!size_check(memory, machine.limits.memory, error))
        return NULL;
    g_autoptr(Wire) parts = memory_open(sandbox->owner, memory, error);
    g_autoptr(GVariant) terms = terms_describe(sandbox, memory);
    machine.saved = parts;
    machine.terms = terms;
    return parts ? backend_of(sandbox)->launch(sandbox, &machine, error) : NULL;
}

static void collect_main(void *owner) {
    layers_collect(GPOINTER_TO_UINT(owner));
}

/* Once the guest has run, its saved memory no longer fits its disk. If it doesn't get that far, the memory is put back,
 * and the launcher tells at the next start whether the disk is still the same. */
static bool memory_spend(Sandbox *sandbox, const Memory *memory, const BackendMachine *machine, GError **error) {
    g_autoptr(Record) before = coded_copy(sandbox->record);
    g_autoptr(LayerHold) hold = layers_hold(sandbox->owner);
    coded_set(&sandbox->record->memory, NULL);
    sandbox->record->vm_memory = memory->vm_memory;
    if (!store_commit(sandbox, before, error))
        return false;
    processes_adopt(sandbox, memory->commands, memory->last_process);
    if (backend_of(sandbox)->boot(sandbox, machine, error)) {
        fiber_spawn(collect_main, GUINT_TO_POINTER(sandbox->owner));
        return true;
    }
    g_hash_table_remove_all(sandbox->processes);
    coded_set(&sandbox->record->memory, memory);
    store_save(sandbox, NULL);
    return false;
}

static void changed_file_note(Sandbox *sandbox, const char *changed) {
    g_free(sandbox->resume_notice);
    sandbox->resume_notice =
        changed ? g_strdup_printf("a program in '%s' has %s open, which has changed or gone since its memory was saved",
                                  sandbox->name, changed)
                : NULL;
}

static bool machine_resume(Sandbox *sandbox, const BackendMachine *machine, bool *again, GError **error) {
    g_autoptr(Memory) memory = coded_ref(sandbox->record->memory);
    g_autoptr(GError) failure = NULL;
    g_autoptr(GVariant) launched = memory_load(sandbox, memory, *machine, &failure);
    bool resumed = launched && memory_spend(sandbox, memory, machine, &failure);
    string_set(&sandbox->misfit, resumed ? NULL : failure->message);
    changed_file_note(sandbox, resumed ? dict_string(launched, "changed") : NULL);
    if (resumed)
        return true;
    *again = memory->dispensable;
    if (*again)
        memory_give_up(sandbox);
    return error_set(error, failure->code,
                     "'%s' cannot go on from its memory: %s. Its files are whole. If that can't be mended, `sandboxctl "
                     "stop %s` gives up its processes, and the next start is a cold boot",
                     sandbox->name, failure->message, sandbox->name);
}

static bool machine_boot(Sandbox *sandbox, BackendMachine *machine, bool *again, GError **error) {
    bool saves = backend_of(sandbox)->hold != NULL;
    g_autoptr(Wire) blank = saves ? blank_find(sandbox->owner, machine) : NULL;
    machine->saved = blank;
    g_autoptr(GVariant) launched = backend_of(sandbox)->launch(sandbox, machine, error);
    machine->saved = NULL;
    if (!launched) {
        *again = blank != NULL;
        if (*again)
            blank_drop(sandbox->owner);
        return false;
    }
    /* The kernel has read the disk's partition table, which only an earlier guest could have made harmful. */
    if (saves && !blank && dict_flag(launched, "new-disk"))
        blank_make(sandbox, machine);
    return backend_of(sandbox)->boot(sandbox, machine, error);
}

bool machine_start(Sandbox *sandbox, GVariant *extras, bool *again, GError **error) {
    BackendMachine machine = {extras, limits_of(sandbox)};
    if (sandbox->record->memory)
        return machine_resume(sandbox, &machine, again, error);
    return machine_boot(sandbox, &machine, again, error);
}
