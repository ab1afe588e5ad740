#include "service/ops/hide.h"

#include "common/protocol/layout.h"
#include "service/lifecycle/lifecycle.h"
#include "service/model/audit.h"
#include "service/model/store.h"
#include "service/storage/tree.h"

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

/* The list under key, and then added. The last match wins, so a pattern that is given again moves to the end. */
static GVariant *patterns_append(GVariant *holder, const char *key, const char *const *added) {
    g_auto(GStrv) earlier = dict_strings(holder, key);
    g_autoptr(GPtrArray) all = list_new();
    for (char **pattern = earlier; *pattern; pattern++)
        if (!g_strv_contains(added, *pattern))
            list_add(all, *pattern);
    for (; *added; added++)
        list_add(all, *added);
    return g_variant_ref_sink(value_bytes_list(list_strv(all)));
}

/* The options have them too, for when the plan is worked out afresh. */
static bool patterns_store(Sandbox *sandbox, const Request *request, const char *const *added, GError **error) {
    g_autoptr(GVariant) options = dict_child(sandbox->record, "options");
    g_autoptr(GVariant) own = patterns_append(options, "hide", added);
    if (g_variant_n_children(own) > SHARES_LIMIT || g_variant_get_size(own) > PATTERNS_SIZE_LIMIT)
        return error_set(error, ERROR_LIMIT, "a sandbox can have at most %d --hide patterns, of 1 MiB together",
                         SHARES_LIMIT);
    if (!sandbox_stop_locked(sandbox, request->caller, "hide", error))
        return false;
    g_autoptr(GVariant) before = g_variant_ref(sandbox->record);
    g_autoptr(GVariant) plan = dict_child(before, "plan");
    g_autoptr(GVariant) all = patterns_append(plan, "patterns", added);
    sandbox_update(sandbox, "options", dict_with(options, "hide", own, NULL), "plan",
                   dict_with(plan, "patterns", all, NULL));
    if (store_save(sandbox, error))
        return true;
    sandbox_set_record(sandbox, before);
    return false;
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
