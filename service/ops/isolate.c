#include "service/ops/isolate.h"

#include "common/protocol/layout.h"
#include "service/lifecycle/lifecycle.h"
#include "service/model/audit.h"
#include "service/model/store.h"
#include "service/policy/admission.h"
#include "service/policy/limits.h"
#include "service/policy/policy.h"

static bool weakening_refuse(const Sandbox *sandbox, GError **error) {
    return error_set(
        error, ERROR_CONFLICT,
        "the sandbox '%s' has --isolation %s, which cannot be weakened: leave the option out, or give a new "
        "sandbox another name",
        sandbox->name, ISOLATION_NAMES[plan_isolation(sandbox->record->plan)]);
}

/* What it would have with the options. */
static bool isolation_wanted(const Sandbox *sandbox, GVariant *options, Isolation *wanted, GError **error) {
    Isolation present = plan_isolation(sandbox->record->plan);
    *wanted = present;
    if (dict_has(options, "isolation") && !isolation_parse(dict_string(options, "isolation"), wanted, error))
        return false;
    if (*wanted < present)
        return weakening_refuse(sandbox, error);
    if (dict_flag(options, "containers") && *wanted != ISOLATION_VM)
        return error_set(error, ERROR_CONFLICT,
                         "--containers needs a VM, and the sandbox '%s' is none: make it one with `sandboxctl set %s "
                         "--isolation vm --containers`",
                         sandbox->name, sandbox->name);
    return true;
}

bool isolation_agrees(const Sandbox *sandbox, GVariant *settled, GError **error) {
    const Plan *plan = sandbox->record->plan;
    bool containers = dict_flag(settled, "containers");
    Isolation wanted;
    if (!isolation_wanted(sandbox, settled, &wanted, error))
        return false;
    if (wanted != plan_isolation(plan))
        return error_set(error, ERROR_CONFLICT,
                         "the sandbox '%s' has --isolation %s: change that with `sandboxctl set %s --isolation %s%s`",
                         sandbox->name, ISOLATION_NAMES[plan_isolation(plan)], sandbox->name, ISOLATION_NAMES[wanted],
                         containers ? " --containers" : "");
    if (containers && !plan->containers)
        return error_set(error, ERROR_CONFLICT,
                         "the sandbox '%s' was made without --containers: add it with `sandboxctl set %s --containers`",
                         sandbox->name, sandbox->name);
    return admission_check_asked_isolation(sandbox, error);
}

bool sandbox_is_emulated(const Sandbox *sandbox) {
    if (plan_isolation(sandbox->record->plan) != ISOLATION_VM)
        return false;
    return sandbox_is_up(sandbox) ? sandbox->record->emulated : policy_vm_emulates();
}

void isolation_tell(const Sandbox *sandbox, GPtrArray *notices) {
    g_autoptr(GVariant) asked = sandbox_unmet_isolation(sandbox);
    if (asked)
        g_ptr_array_add(notices, g_strdup_printf("the sandbox has --isolation %s, although %s asks for %s",
                                                 ISOLATION_NAMES[plan_isolation(sandbox->record->plan)],
                                                 dict_string(asked, "origin"), dict_string(asked, "isolation")));
}

static bool request_check(const Sandbox *sandbox, const Request *request, GError **error) {
    GVariant *options = request->options;
    if (g_variant_n_children(options) > (gsize)dict_has(options, "isolation") + dict_has(options, "containers"))
        return error_set(error, ERROR_INVALID,
                         "--isolation and --containers go with no other option: set the others separately");
    if (dict_has(options, "containers") && !dict_flag(options, "containers"))
        return error_set(error, ERROR_INVALID, "containers can only be turned on: make a new sandbox without them");
    if (request->caller->uid != sandbox->owner)
        return error_set(error, ERROR_DENIED, "only its owner can change a sandbox's isolation");
    if (sandbox_is_ephemeral(sandbox))
        return error_set(error, ERROR_CONFLICT,
                         "a throwaway sandbox keeps its isolation: run it again with the option");
    return admission_check_isolation(options, error);
}

/* The options have the choice too, for when the plan is worked out afresh. A guest can have no device, and there is no
 * other way to take one away. */
static Record *record_isolate(const Record *present, GVariant *options, Isolation wanted) {
    Record *record = coded_copy(present);
    Plan *plan = coded_copy(present->plan);
    g_auto(GVariantDict) chosen = G_VARIANT_DICT_INIT(present->options);
    if (wanted != plan_isolation(plan))
        string_set(&plan->isolation, ISOLATION_NAMES[wanted]);
    if (dict_has(options, "isolation"))
        g_variant_dict_insert_value(&chosen, "isolation", value_text(ISOLATION_NAMES[wanted]));
    if (dict_flag(options, "containers")) {
        plan->containers = true;
        g_variant_dict_insert_value(&chosen, "containers", value_flag(true));
    }
    if (wanted != ISOLATION_NAMESPACES) {
        g_ptr_array_set_size(plan->devices, 0);
        plan->gpu = false;
        g_variant_dict_remove(&chosen, "device");
        g_variant_dict_remove(&chosen, "gpu");
    }
    record_take_plan(record, plan);
    value_set(&record->options, g_variant_dict_end(&chosen));
    if (dict_has(options, "isolation"))
        value_set(&record->origins, dict_with(record->origins, "isolation", value_text(ORIGIN_COMMAND), NULL));
    if (dict_flag(options, "containers"))
        value_set(&record->origins, dict_with(record->origins, "containers", value_text(ORIGIN_COMMAND), NULL));
    return record;
}

/* There is no way back, so what would keep it from starting is refused now. */
static bool change_prepare(Sandbox *sandbox, const Request *request, Isolation wanted, GError **error) {
    g_autoptr(Record) trial = record_isolate(sandbox->record, request->options, wanted);
    if (coded_equal(trial->plan, sandbox->record->plan, STRV("isolation", "containers")))
        return true;
    if (!sandbox_check_idle(sandbox, error) || !limits_check(trial->plan, trial->settings, error) ||
        !limits_check_ceiling(trial->plan, error) || !backend_check(backend_for(wanted), trial, error) ||
        !admission_check_machine(wanted, error))
        return false;
    return sandbox_stop_locked(sandbox, request->caller, "isolation", error);
}

/* Polkit can take minutes, so it comes before the lock. */
bool sandbox_isolate(Sandbox *sandbox, const Request *request, GPtrArray *notices, GError **error) {
    GVariant *options = request->options;
    Isolation wanted;
    if (!sandbox_check_usable(sandbox, error) || !request_check(sandbox, request, error) ||
        !request_authorize(request, ACTION_CREATE, error))
        return false;
    g_autoptr(FiberLock) held = sandbox_claim(sandbox);
    if (!sandbox_check_usable(sandbox, error) || !isolation_wanted(sandbox, options, &wanted, error) ||
        !change_prepare(sandbox, request, wanted, error))
        return false;
    /* Only now, since a stop ends some rules. */
    g_autoptr(Record) before = coded_copy(sandbox->record);
    g_autoptr(Record) after = record_isolate(before, options, wanted);
    coded_assign(sandbox->record, after, STRV("plan", "options", "origins"));
    if (!store_commit(sandbox, before, error))
        return false;
    bool containers = dict_flag(options, "containers");
    audit(sandbox, EVENT_SET,
          dict_new("isolation", value_text(ISOLATION_NAMES[wanted]), "containers",
                   value_text(containers ? "yes" : NULL), "caller-uid", value_number(request->caller->uid), NULL),
          "set --isolation %s%s", ISOLATION_NAMES[wanted], containers ? " --containers" : "");
    if (!coded_equal(before->plan, after->plan, STRV("device", "gpu")))
        g_ptr_array_add(notices,
                        g_strdup_printf("no device can be passed to %s, so the sandbox has lost its --device and --gpu",
                                        wanted == ISOLATION_VM ? "a VM" : "gVisor"));
    return true;
}
