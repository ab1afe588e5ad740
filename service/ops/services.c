#include "service/ops/services.h"

#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/services.h"
#include "service/model/audit.h"
#include "service/ops/change.h"
#include "service/ops/replan.h"

static bool service_check_known(const Sandbox *sandbox, const char *name, GError **error) {
    g_autofree char *shown = text_quote(name);
    if (!sandbox_check_usable(sandbox, error))
        return false;
    if (service_index(sandbox->record->plan, name) < 0)
        return error_set(error, ERROR_NOT_FOUND, "'%s' has no service %s; `sandboxctl service list %s` lists them",
                         sandbox->name, shown, sandbox->name);
    return true;
}

static void change_audit(Sandbox *sandbox, const Request *request, const char *action, const char *name) {
    audit(sandbox, EVENT_SET,
          dict_new("service", value_text(name), "caller-uid", value_number(request->caller->uid), NULL),
          "service %s %s", action, name);
}

/* With a line of NULL, it only takes the service of that name away. */
static bool service_store(Sandbox *sandbox, const char *name, const char *line, GError **error) {
    g_autoptr(Record) before = coded_copy(sandbox->record);
    g_autoptr(Plan) plan = coded_copy(before->plan);
    int index = service_index(plan, name);
    if (index >= 0)
        g_ptr_array_remove_index(plan->services, (unsigned)index);
    if (line)
        dicts_add(plan->services, dict_new("name", value_text(name), "command", value_bytes(line), "origin",
                                           value_text(ORIGIN_COMMAND), NULL));
    if (!plan_check_services(plan, error))
        return false;
    if (!line)
        replan_withdraw(sandbox, "service", name);
    record_take_plan(sandbox->record, g_steal_pointer(&plan));
    return change_commit(sandbox, before, false, error);
}

static bool services_start(Sandbox *sandbox, const Request *request, GPtrArray *notices, GError **error) {
    if (!sandbox_start(sandbox, request->caller, notices, error))
        return false;
    services_await(sandbox, notices);
    services_sync(sandbox);
    services_await(sandbox, notices);
    return true;
}

bool service_add(Sandbox *sandbox, const char *name, const Request *request, GPtrArray *notices, GError **error) {
    const char *line = dict_string(request->options, "command");
    g_autoptr(FiberLock) held = sandbox_claim(sandbox);
    if (!sandbox_check_usable(sandbox, error) || !service_check(name, line, error))
        return false;
    if (!service_store(sandbox, name, line, error))
        return false;
    change_audit(sandbox, request, "add", name);
    g_clear_pointer(&held, fiber_unlock);
    return services_start(sandbox, request, notices, error);
}

bool service_remove(Sandbox *sandbox, const char *name, const Request *request, GError **error) {
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    if (!service_check_known(sandbox, name, error) || !service_store(sandbox, name, NULL, error))
        return false;
    change_audit(sandbox, request, "rm", name);
    service_end_locked(sandbox, name);
    return true;
}

bool service_restart(Sandbox *sandbox, const char *name, const Request *request, GPtrArray *notices, GError **error) {
    g_autoptr(FiberLock) held = sandbox_claim(sandbox);
    if (!service_check_known(sandbox, name, error))
        return false;
    change_audit(sandbox, request, "restart", name);
    /* A frozen or saved one must run again, to end in good order. */
    bool lives = sandbox_is_up(sandbox) || sandbox_is_suspended(sandbox);
    if (lives && !sandbox_start_locked(sandbox, request->caller, -1, error))
        return false;
    service_end_locked(sandbox, name);
    g_clear_pointer(&held, fiber_unlock);
    return services_start(sandbox, request, notices, error);
}
