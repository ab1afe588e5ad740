/* Brings a changed policy to the sandboxes that exist. */
#include "service/ops/reload.h"
#include "service/audit/programs.h"

#include "service/lifecycle/blanks.h"
#include "service/lifecycle/pool.h"
#include "service/lifecycle/timers.h"
#include "service/model/audit.h"
#include "service/model/usage.h"
#include "service/net/network.h"
#include "service/ops/standby.h"
#include "service/policy/admission.h"
#include "service/policy/limits.h"
#include "service/policy/policy.h"
#include "service/storage/trash-care.h"

static unsigned pending;
static FiberCond progressed;

static void problem_log(const Sandbox *sandbox, GError **error) {
    if (*error)
        g_message("sandbox %s: %s", sandbox->id, (*error)->message);
    g_clear_error(error);
}

static void follow_main(void *data) {
    g_autoptr(Sandbox) sandbox = data;
    g_autoptr(GError) error = NULL;
    /* Without the lock, which its owner could hold for long. */
    bool had_network = sandbox->network != NULL;
    network_sync(sandbox, &error);
    problem_log(sandbox, &error);
    if (sandbox_is_up(sandbox))
        programs_follow_policy(sandbox);
    pending--;
    fiber_cond_broadcast(&progressed);

    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    if ((had_network || network_sync(sandbox, &error)) && sandbox_is_up(sandbox) &&
        admission_limit_user(sandbox->owner, &error))
        limits_apply(sandbox, &error);
    problem_log(sandbox, &error);
    usage_wake_monitor(sandbox);
    timers_sync(sandbox);
}

bool policy_reload(uid_t caller, GError **error) {
    static FiberLock reloading;
    g_autoptr(FiberLock) held = fiber_lock(&reloading);
    g_autoptr(GError) failure = NULL;
    bool loaded = policy_load(&failure);
    audit_user(caller, EVENT_POLICY, dict_new("reason", value_text(loaded ? NULL : failure->message), NULL), "%s",
               loaded ? "reloaded the policy" : failure->message);
    if (!loaded)
        return error_move(error, &failure);
    pools_drain();
    standbys_drop();
    blank_drop(ANY_OWNER);
    trash_care_wake();
    g_autoptr(GPtrArray) all = sandboxes_of(ANY_OWNER);
    for (pending = 0; pending < all->len; pending++)
        fiber_spawn(follow_main, sandbox_ref(all->pdata[pending]));
    while (pending > 0)
        fiber_cond_wait(&progressed, DEADLINE_NEVER);
    return true;
}
