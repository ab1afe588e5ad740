#include "service/policy/limits.h"

#include "service/policy/policy.h"

#define VM_MEMORY_MINIMUM_MIB 512U

static const struct {
    Setting setting;
    const char *controller;
} controlled[] = {{SETTING_MEMORY, "memory"}, {SETTING_CPUS, "cpu"}, {SETTING_TASKS, "pids"}};

guint64 sandbox_setting(const Sandbox *sandbox, Setting setting) {
    guint64 own = sandbox_own_setting(sandbox, setting);
    return MIN(own, policy_ceiling(setting));
}

UnitLimits limits_of(const Sandbox *sandbox) {
    return (UnitLimits){sandbox_setting(sandbox, SETTING_MEMORY), sandbox_setting(sandbox, SETTING_CPUS),
                        sandbox_setting(sandbox, SETTING_TASKS)};
}

bool limits_apply(Sandbox *sandbox, GError **error) {
    UnitLimits limits = limits_of(sandbox);
    if (!sandbox_is_up(sandbox))
        return true;
    return backend_of(sandbox)->set_limits(sandbox, &limits, error);
}

/* running may be NULL. */
static bool chosen_check(const Plan *plan, GVariant *settings, const Sandbox *running, GError **error) {
    for (size_t i = 0; i < G_N_ELEMENTS(controlled); i++) {
        Setting setting = controlled[i].setting;
        const char *name = SETTING_NAMES[setting];
        if (!dict_has(settings, name) || dict_number(settings, name) == QUANTITY_NONE)
            continue;
        const Backend *backend = backend_for(plan_isolation(plan));
        bool holds = running ? backend->has_limit(running, setting) : backend->can_limit(setting);
        if (!holds)
            return error_set(
                error, ERROR_UNSUPPORTED,
                "--%s cannot be enforced, because the cgroup v2 controller '%s' is not available on this machine: "
                "leave the limit out, or set it to unlimited",
                name, controlled[i].controller);
    }
    return true;
}

static bool memory_suffices(const Plan *plan, guint64 memory) {
    return plan_isolation(plan) != ISOLATION_VM || memory >= (guint64)VM_MEMORY_MINIMUM_MIB << 20;
}

bool limits_check(const Plan *plan, GVariant *settings, GError **error) {
    const char *memory = SETTING_NAMES[SETTING_MEMORY];
    if (dict_has(settings, memory) && !memory_suffices(plan, dict_number(settings, memory))) {
        g_autofree char *shown = size_format(dict_number(settings, memory));
        return error_set(error, ERROR_INVALID, "--memory %s is too little for a VM: give it at least %uM", shown,
                         VM_MEMORY_MINIMUM_MIB);
    }
    return chosen_check(plan, settings, NULL, error);
}

bool limits_check_ceiling(const Plan *plan, GError **error) {
    if (memory_suffices(plan, policy_ceiling(SETTING_MEMORY)))
        return true;
    g_autofree char *origin = policy_origin("MemoryMax", NULL);
    return error_set(error, ERROR_DENIED, "a VM needs %uM, which is more than the administrator's MemoryMax= (%s)",
                     VM_MEMORY_MINIMUM_MIB, origin);
}

bool limits_verify(const Sandbox *sandbox, GError **error) {
    GVariant *settings = sandbox->record->settings;
    return chosen_check(sandbox->record->plan, settings, sandbox, error);
}

GPtrArray *limits_unenforced(const Sandbox *sandbox) {
    GPtrArray *names = list_new();
    for (size_t i = 0; i < G_N_ELEMENTS(controlled); i++) {
        Setting setting = controlled[i].setting;
        if (sandbox_setting(sandbox, setting) != QUANTITY_NONE && !backend_of(sandbox)->can_limit(setting))
            list_add(names, SETTING_NAMES[setting]);
    }
    return names;
}
