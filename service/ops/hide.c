#include "service/ops/hide.h"

#include "common/protocol/layout.h"
#include "service/lifecycle/lifecycle.h"
#include "service/model/audit.h"
#include "service/model/store.h"

/* The patterns go into every request to a helper, and none can be taken away again. */
#define PATTERNS_SIZE_LIMIT ((size_t)1 << 20)

static bool request_check(const Sandbox *sandbox, const Request *request, GError **error) {
    g_auto(GStrv) added = dict_strings(request->options, "hide");
    if (g_variant_n_children(request->options) > 1)
        return error_set(error, ERROR_INVALID, "--hide goes with no other option: set the others afterwards");
    if (!added[0] || g_strv_contains((const char *const *)added, ""))
        return error_set(error, ERROR_INVALID, "--hide needs a pattern");
    if (g_strv_length(added) > SHARES_LIMIT)
        return error_set(error, ERROR_LIMIT, "a sandbox can have at most %d --hide patterns", SHARES_LIMIT);
    if (request->caller->uid != sandbox->owner)
        return error_set(error, ERROR_DENIED, "only its owner can change what a sandbox hides");
    if (sandbox_is_ephemeral(sandbox))
        return error_set(error, ERROR_CONFLICT, "a throwaway sandbox keeps what it hides: run it again with --hide");
    return true;
}

/* The last match wins, so a pattern that is given again moves to the end. */
static GPtrArray *patterns_append(const char *const *earlier, const char *const *added) {
    GPtrArray *all = list_new();
    for (; *earlier; earlier++)
        if (!g_strv_contains(added, *earlier))
            list_add(all, *earlier);
    for (; *added; added++)
        list_add(all, *added);
    return all;
}

/* The options have them too, for when the plan is worked out afresh. */
static bool patterns_store(Sandbox *sandbox, const Request *request, const char *const *added, GError **error) {
    g_auto(GStrv) earlier = dict_strings(sandbox->record->options, "hide");
    g_autoptr(GPtrArray) given = patterns_append((const char *const *)earlier, added);
    g_autoptr(GVariant) own = g_variant_ref_sink(value_bytes_list(list_strv(given)));
    if (g_variant_n_children(own) > SHARES_LIMIT || g_variant_get_size(own) > PATTERNS_SIZE_LIMIT)
        return error_set(error, ERROR_LIMIT, "a sandbox can have at most %d --hide patterns, of 1 MiB together",
                         SHARES_LIMIT);
    if (!sandbox_stop_locked(sandbox, request->caller, "hide", error))
        return false;
    g_autoptr(Record) before = coded_copy(sandbox->record);
    Plan *plan = coded_copy(before->plan);
    list_take(&plan->patterns, patterns_append(list_strv(plan->patterns), added));
    record_take_plan(sandbox->record, plan);
    value_set(&sandbox->record->options, dict_with(before->options, "hide", own, NULL));
    return store_commit(sandbox, before, error);
}

/* Polkit can take minutes, so it comes before the lock. */
bool sandbox_hide(Sandbox *sandbox, const Request *request, GPtrArray *notices, GError **error) {
    if (!sandbox_check_idle(sandbox, error) || !request_check(sandbox, request, error))
        return false;
    if (!request_authorize(request, ACTION_CREATE, error))
        return false;
    g_autoptr(FiberLock) held = sandbox_claim(sandbox);
    g_auto(GStrv) added = dict_strings(request->options, "hide");
    if (!sandbox_check_idle(sandbox, error) || !patterns_store(sandbox, request, (const char *const *)added, error))
        return false;
    g_autofree char *joined = g_strjoinv(" ", added);
    audit(sandbox, EVENT_SET,
          dict_new("hide", value_bytes(joined), "caller-uid", value_number(request->caller->uid), NULL),
          "set --hide %s", joined);
    if (sandbox_is_reviewed(sandbox))
        list_add(notices, "the reviewed copy is made already, and keeps the files that it has: make a new sandbox to "
                          "hide them. `sandboxctl sync` brings a file that is now shown, unless git ignores it");
    return true;
}
