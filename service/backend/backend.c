#include "service/backend/backend.h"

#include "service/backend/gvisor/gvisor.h"
#include "service/backend/namespaces/namespaces.h"
#include "service/backend/vm/vm.h"

const Backend *backend_for(Isolation isolation) {
    if (isolation == ISOLATION_GVISOR)
        return gvisor_backend();
    return isolation == ISOLATION_VM ? vm_backend() : &namespaces_backend;
}

const Backend *backend_of(const Sandbox *sandbox) {
    return backend_for(plan_isolation(sandbox->record->plan));
}

bool backend_check(const Backend *backend, const Record *record, GError **error) {
    /* runsc mounts a fresh /proc, whose settings uid 0 can write without a capability. */
    if (backend == gvisor_backend() && record->user->uid == 0)
        return error_set(error, ERROR_DENIED, "gVisor cannot confine root's sandbox: run this as an ordinary user");
    const struct {
        Feature feature;
        bool wanted;
        const char *option;
    } needs[] = {{FEATURE_IMAGE, record->image != NULL, "--image"},
                 {FEATURE_DEVICES, record->plan->devices->len > 0, "--device"},
                 {FEATURE_GPU, record->plan->gpu, "--gpu"},
                 {FEATURE_32_BIT, record->plan->allows_32_bit, "--allow-32-bit"},
                 {FEATURE_NESTED, record->plan->nested, "--nested"}};
    for (size_t i = 0; i < G_N_ELEMENTS(needs); i++)
        if (needs[i].wanted && !(backend->features & needs[i].feature))
            return error_set(error, ERROR_UNSUPPORTED, "isolation by %s does not offer %s: leave that option out",
                             backend->name, needs[i].option);
    return true;
}

bool sandbox_has_runtime(const Sandbox *sandbox) {
    return backend_of(sandbox)->contact(sandbox) != CONTACT_NONE;
}

bool sandbox_has_processes(const Sandbox *sandbox) {
    const Memory *memory = sandbox->record->memory;
    return memory ? memory->tasks > 0 : backend_of(sandbox)->has_processes(sandbox);
}

bool sandbox_is_busy(const Sandbox *sandbox) {
    if (sandbox->record->memory)
        return sandbox_has_processes(sandbox);
    return g_hash_table_contains(sandbox->processes, &sandbox->record->on_start_process) ||
           backend_of(sandbox)->is_busy(sandbox);
}

bool sandbox_may_act(const Sandbox *sandbox) {
    const Backend *backend = backend_of(sandbox);
    return (backend->resident && sandbox_has_runtime(sandbox)) || backend->has_processes(sandbox);
}
