#include "service/policy/limits.h"

#include "service/policy/policy.h"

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
static bool chosen_check(GVariant *settings, const Sandbox *running, GError **error) {
    for (size_t i = 0; i < G_N_ELEMENTS(controlled); i++) {
        Setting setting = controlled[i].setting;
        const char *name = SETTING_NAMES[setting];
        if (!dict_has(settings, name) || dict_number(settings, name) == QUANTITY_NONE)
            continue;
        bool holds = running ? backend_of(running)->has_limit(running, setting)
                             : backend_for(ISOLATION_NAMESPACES)->can_limit(setting);
        if (!holds)
            return error_set(
                error, ERROR_UNSUPPORTED,
                "--%s cannot be enforced, because the cgroup v2 controller '%s' is not available on this machine: "
                "leave the limit out, or set it to unlimited",
                name, controlled[i].controller);
    }
    return true;
}

bool limits_check(GVariant *settings, GError **error) {
    return chosen_check(settings, NULL, error);
}

bool limits_verify(const Sandbox *sandbox, GError **error) {
    GVariant *settings = sandbox->record->settings;
    return chosen_check(settings, sandbox, error);
}

GPtrArray *limits_unenforced(const Sandbox *sandbox) {
    GPtrArray *names = list_new();
    for (size_t i = 0; i < G_N_ELEMENTS(controlled); i++) {
        Setting setting = controlled[i].setting;
        if (sandbox_setting(sandbox, setting) != QUANTITY_NONE &&
            !backend_for(ISOLATION_NAMESPACES)->can_limit(setting))
            list_add(names, SETTING_NAMES[setting]);
    }
    return names;
}
