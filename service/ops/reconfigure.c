#include "service/ops/reconfigure.h"

#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "service/backend/backend.h"
#include "service/lifecycle/lifecycle.h"
#include "service/model/audit.h"
#include "service/ops/change.h"
#include "service/ops/option-edits.h"
#include "service/ops/planner.h"
#include "service/ops/replan.h"
#include "service/policy/admission.h"
#include "service/policy/policy.h"
#include "service/storage/volume.h"

static bool request_check(const Sandbox *sandbox, const Request *request, GError **error) {
    const char *template = dict_string(request->options, "template");
    g_auto(GStrv) env = dict_strings(request->options, "env");
    if (!sandbox_check_usable(sandbox, error) || !assignments_check((const char *const *)env, error))
        return false;
    if (dict_has(request->options, "hide") && !sandbox_check_project(sandbox, error))
        return false;
    if (template && !name_check("template", template, error))
        return false;
    for (const char *const *key = RECONFIGURED; *key; key++) {
        g_auto(GStrv) values = dict_strings(request->options, *key);
        if (g_strv_length(values) > SHARES_LIMIT)
            return error_set(error, ERROR_LIMIT, "a sandbox can have --%s at most %d times", *key, SHARES_LIMIT);
    }
    if (request->caller->uid != sandbox->owner)
        return error_set(error, ERROR_DENIED, "only its owner can change the options that a sandbox was made with");
    if (sandbox_is_ephemeral(sandbox))
        return error_set(error, ERROR_CONFLICT, "a throwaway sandbox keeps its options: run it again with others");
    return true;
}

/* The request's options, with paths as the owner's worker finds them. That also opens each device. */
static GVariant *changes_settle(const Sandbox *sandbox, const Request *request, GError **error) {
    GVariant *given = request->options;
    if (!dict_has(given, "device") && !dict_has(given, "volume") && !dict_flag(given, "gpu"))
        return g_variant_ref(given);
    g_autoptr(GVariant) options = g_variant_ref_sink(
        dict_with(given, "workspace", value_bytes(sandbox_project(sandbox)), "no-workspace",
                  value_flag(sandbox->record->plan->no_workspace), "opens-devices", value_flag(true), NULL));
    g_autoptr(GVariant) reply = planner_ask("plan", request->caller, options, true, error);
    if (!reply)
        return NULL;
    g_autoptr(GVariant) settled = dict_child(reply, "options");
    g_auto(GStrv) devices = dict_strings(settled, "device");
    g_auto(GStrv) volumes = dict_strings(settled, "volume");
    return g_variant_ref_sink(dict_with(given, "device", value_bytes_list((const char *const *)devices), "volume",
                                        value_bytes_list((const char *const *)volumes), NULL));
}

/* The plan for the next start, with the changes. */
static Plan *plan_change(const Sandbox *sandbox, GVariant *changes, GError **error) {
    g_autoptr(Record) trial = coded_copy(sandbox->record);
    g_autoptr(Plan) plan = record_next_plan(trial);
    g_autoptr(GPtrArray) volumes = dicts_new();
    if (!plan_edit(plan, changes, error) || !admission_check_extras(plan, sandbox->owner, error))
        return NULL;
    record_take_plan(trial, coded_ref(plan));
    if (!backend_check(backend_of(sandbox), trial, error))
        return NULL;
    if (dict_has(changes, "volume") && !volumes_collect(sandbox->owner, plan, volumes, error))
        return NULL;
    return g_steal_pointer(&plan);
}

/* Only what the request adds needs permission. */
static bool changes_admit(const Sandbox *sandbox, const Request *request, GVariant *changes, GPtrArray *approved,
                          GError **error) {
    g_autoptr(Plan) added = coded_new(&plan_schema);
    g_auto(GStrv) devices = dict_strings(changes, "device");
    coded_assign(added, sandbox->record->plan, STRV("isolation"));
    list_take(&added->devices, list_from((const char *const *)devices));
    added->gpu = dict_flag(changes, "gpu");
    added->nested = dict_flag(changes, "nested");
    added->allows_32_bit = dict_flag(changes, "allow-32-bit");
    g_autoptr(GPtrArray) weakenings = weakenings_of(added, NULL);
    return weakenings_admit(request, weakenings, approved, error);
}

/* A variable's value may be a secret. */
static void changes_audit(Sandbox *sandbox, const Request *request) {
    g_autoptr(GString) text = g_string_new("set");
    g_auto(GVariantDict) fields = G_VARIANT_DICT_INIT(NULL);
    for (const char *const *key = RECONFIGURED; *key; key++) {
        g_auto(GStrv) values = dict_strings(request->options, *key);
        for (char **value = values; str_equal(*key, "env") && *value; value++)
            (*value)[strcspn(*value, "=")] = '\0';
        g_autofree char *joined = values[0] ? g_strjoinv(" ", values) : g_strdup(dict_string(request->options, *key));
        if (!joined && !dict_flag(request->options, *key))
            continue;
        g_string_append_printf(text, " --%s%s%s", *key, joined ? " " : "", joined ? joined : "");
        g_variant_dict_insert_value(&fields, *key, value_bytes(joined ? joined : "yes"));
    }
    g_variant_dict_insert_value(&fields, "caller-uid", value_number(request->caller->uid));
    audit(sandbox, EVENT_SET, g_variant_dict_end(&fields), "%s", text->str);
}

static bool changes_store(Sandbox *sandbox, GVariant *changes, GPtrArray *approved, GError **error) {
    g_autoptr(Plan) plan = sandbox_check_usable(sandbox, error) ? plan_change(sandbox, changes, error) : NULL;
    if (!plan)
        return false;
    g_autoptr(Record) before = coded_copy(sandbox->record);
    replan_put(sandbox, plan);
    weakenings_record(sandbox, approved);
    value_set(&sandbox->record->options, options_edit(before->options, changes));
    return change_commit(sandbox, before, false, error);
}

/* Its services come back by themselves, so they are no reason to wait. */
bool pending_apply_locked(Sandbox *sandbox, const Request *request, GPtrArray *notices, GError **error) {
    bool had_services = g_hash_table_size(sandbox->processes) > 0;
    if (!sandbox->record->pending)
        return true;
    /* It isn't stopped if it could not start again. */
    if (sandbox_is_busy(sandbox) ||
        (had_services && !(volumes_check_free(sandbox, NULL) && admission_check_start(sandbox, NULL)))) {
        g_ptr_array_add(notices, g_strdup_printf("something is still running in '%s', so the change applies at its "
                                                 "next start, after `sandboxctl stop %s`",
                                                 sandbox->name, sandbox->name));
        return true;
    }
    if (!sandbox_stop_locked(sandbox, request->caller, "set", error))
        return false;
    return !had_services || sandbox_start_locked(sandbox, request->caller, -1, error);
}

/* The planner and polkit can take minutes, so they come before the lock. */
bool sandbox_reconfigure(Sandbox *sandbox, const Request *request, GPtrArray *notices, GError **error) {
    const char *template = dict_string(request->options, "template");
    g_autoptr(GPtrArray) approved = list_new();
    if (!request_check(sandbox, request, error))
        return false;
    if (!request_authorize(request, ACTION_CREATE, error) || !policy_check_present(error))
        return false;
    g_autoptr(GVariant) changes = changes_settle(sandbox, request, error);
    g_autoptr(Plan) trial = changes ? plan_change(sandbox, changes, error) : NULL;
    if (!trial || !changes_admit(sandbox, request, changes, approved, error))
        return false;
    if (template && !replan_change_template(sandbox, request, template, notices, error))
        return false;

    g_autoptr(FiberLock) held = sandbox_claim(sandbox);
    if (!changes_store(sandbox, changes, approved, error))
        return false;
    changes_audit(sandbox, request);
    if (dict_has(changes, "hide") && sandbox_is_reviewed(sandbox))
        list_add(notices, "the reviewed copy is made already, and keeps the files that it has: make a new sandbox to "
                          "hide them. `sandboxctl sync` brings a file that is now shown, unless git ignores it");
    bool has_services = sandbox->record->plan->services->len > 0 && sandbox_is_up(sandbox);
    if (has_services && dict_has(changes, "env") && !sandbox->record->pending)
        g_ptr_array_add(
            notices,
            g_strdup_printf("a running service keeps its variables until `sandboxctl service restart %s SERVICE`",
                            sandbox->name));
    return pending_apply_locked(sandbox, request, notices, error);
}
