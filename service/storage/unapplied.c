#include "service/storage/unapplied.h"

#include "service/backend/freeze.h"
#include "service/storage/base.h"
#include "service/storage/private.h"
#include "service/storage/review-job.h"

bool direct_check_applied(Sandbox *sandbox, GError **error) {
    if (private_is_empty(sandbox))
        return true;
    g_autoptr(GVariant) held = private_job_run(sandbox, NULL, "diff", dict_new(NULL), NULL, error);
    if (!held)
        return error_prefix(error,
                            "'%s' may have hooks that were never applied, so only --force removes it: ", sandbox->name);
    if (dict_number(held, "work") != 0)
        return error_set(
            error, ERROR_BUSY,
            "'%s' has hooks for the project that were never applied: see `sandboxctl diff %s`, and apply or "
            "discard them, or add --force",
            sandbox->name, sandbox->name);
    return true;
}

/* What a reviewed workspace holds that its project doesn't, by name alone. */
static GVariant *review_survey(Sandbox *sandbox, GError **error) {
    g_autoptr(Freeze) frozen = settled_check(sandbox, error) ? freeze_begin(sandbox, error) : NULL;
    if (!frozen)
        return NULL;
    base_follow(sandbox, NULL, NULL);
    return review_job_run(sandbox, NULL, "diff", dict_new("names-only", value_flag(true), NULL), NULL, error);
}

bool review_check_applied(Sandbox *sandbox, GError **error) {

    if (sandbox->state == STATE_REMOVED || sandbox->record->verifies != NULL)
        return true;
    if (!record_tree(sandbox->record, "work"))
        return direct_check_applied(sandbox, error);
    g_autoptr(GVariant) reply = review_survey(sandbox, error);
    g_autoptr(GPtrArray) commits = dict_children(reply, "commits");
    if (!reply)
        return error_prefix(
            error, "'%s' may have changes that were never applied, so only --force removes it: ", sandbox->name);
    if ((dict_number(reply, "count") == 0 && commits->len == 0) || dict_flag(reply, "committed"))
        return true;
    return error_set(error, ERROR_BUSY,
                     "'%s' has %s that were never applied: see `sandboxctl diff %s`, and apply or discard them, or add "
                     "--force",
                     sandbox->name, dict_number(reply, "count") ? "changes" : "commits", sandbox->name);
}
