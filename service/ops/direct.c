#include "service/ops/direct.h"

#include "service/lifecycle/risky.h"
#include "service/ops/review.h"
#include "service/ops/undo.h"
#include "service/storage/private.h"
#include "service/storage/review-job.h"

#include <sys/mman.h>

/* Adds the private changes to the project's, and to their patch if there is one. */
static GVariant *held_merge(Sandbox *sandbox, const Request *request, GVariant *changes, Fds *fds, char **held_hash,
                            GError **error) {
    if (private_is_empty(sandbox))
        return g_variant_ref(changes);
    auto_fd int patch = fds_take(fds, changes, "patch");
    if (patch < 0 && dict_flag(request->options, "patch") && (patch = memfd_create("patch", MFD_CLOEXEC)) < 0) {
        error_format_errno(error, "cannot hold the patch");
        return NULL;
    }
    g_auto(Fds) passed = {0};
    lseek(patch, 0, SEEK_END);
    g_autoptr(GVariant) held =
        private_job_run(sandbox, request, "diff", dict_new("out", fds_copy(&passed, patch), NULL), &passed, error);
    if (!held)
        return NULL;
    lseek(patch, 0, SEEK_SET);
    fds_clear(fds);
    g_autoptr(GPtrArray) files = dict_children(changes, "files");
    g_ptr_array_extend_and_steal(files, dict_children(held, "files"));
    *held_hash = g_strdup(dict_string(held, "hash"));
    g_autofree char *both = g_strconcat(*held_hash, dict_string(changes, "hash"), NULL);
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, both, -1);
    return g_variant_ref_sink(dict_with(changes, "files", dicts_pack(files), "count",
                                        value_number(dict_number(changes, "count") + dict_number(held, "count")),
                                        "hash", value_text(hash), "patch", fds_give(fds, &patch), NULL));
}

/* The survey also sees ignored files, and remembers what the owner has not heard of since an earlier start. */
static GVariant *risky_merge(const Sandbox *sandbox, GVariant *changes, GVariant *options) {
    g_autoptr(GVariant) described = g_variant_ref_sink(risky_describe(sandbox));
    g_autoptr(GPtrArray) risky = dicts_unpack(described);
    g_autoptr(GPtrArray) files = dict_children(changes, "files");
    g_auto(GStrv) paths = dict_strings(options, "paths");
    if (paths[0] || dict_has(options, "since"))
        return g_variant_ref(changes);
    g_autoptr(GHashTable) listed = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < files->len; i++)
        g_hash_table_add(listed, (void *)dict_string(files->pdata[i], "path"));
    guint64 count = dict_number(changes, "count");
    for (unsigned i = 0; i < risky->len; i++) {
        if (g_hash_table_contains(listed, dict_string(risky->pdata[i], "path")))
            continue;
        dicts_add(files, dict_with(risky->pdata[i], "withheld",
                                   value_text("it is git's own or ignored, or it changed in an earlier run"), NULL));
        count++;
    }
    return g_variant_ref_sink(dict_with(changes, "files", dicts_pack(files), "count", value_number(count), NULL));
}

static GVariant *changes_find(Sandbox *sandbox, const Request *request, Fds *fds, char **held_hash, GError **error) {
    g_autoptr(GError) failure = NULL;
    g_autoptr(GVariant) changes = checkpoints_diff_sandbox(sandbox, request, fds, &failure);
    if (failure) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return NULL;
    }
    if (!changes)
        changes = g_variant_ref_sink(dict_new("reviewed", value_flag(false), NULL));
    return held_merge(sandbox, request, changes, fds, held_hash, error);
}

GVariant *direct_diff(Sandbox *sandbox, const Request *request, Fds *fds, GError **error) {
    g_autofree char *held_hash = NULL;
    g_autoptr(GVariant) changes =
        risky_look(sandbox, error) ? changes_find(sandbox, request, fds, &held_hash, error) : NULL;
    if (!changes)
        return NULL;
    if (!sandbox_is_up(sandbox))
        risky_mark_told(sandbox);
    return risky_merge(sandbox, changes, request->options);
}

/* The hash of the private changes alone, if the whole diff has the one that the caller gave. */
static char *hash_check(Sandbox *sandbox, const Request *request, GError **error) {
    g_autofree char *held_hash = NULL;
    g_auto(Fds) fds = {0};
    g_autoptr(GVariant) changes = changes_find(sandbox, request, &fds, &held_hash, error);
    if (changes && held_hash && str_equal(dict_string(changes, "hash"), dict_string(request->options, "hash")))
        return g_steal_pointer(&held_hash);
    if (changes)
        error_format(error, ERROR_CONFLICT,
                     "the changes are no longer those that you reviewed: look at `sandboxctl diff` again");
    return NULL;
}

/* With nothing private, the caller has most likely taken it for a reviewed sandbox. */
static GVariant *held_change(Sandbox *sandbox, const Request *request, const char *action, GVariant *extra,
                             GError **error) {
    g_autoptr(GVariant) reply = private_job_run(sandbox, request, action, extra, NULL, error);
    g_autoptr(GPtrArray) left = dict_children(reply, "held");
    if (reply && dict_number(reply, "count") + left->len == 0 && !reviewed_check(sandbox, error)) {
        g_prefix_error(error, "no hook or git setting is private, and ");
        return NULL;
    }
    return g_steal_pointer(&reply);
}

GVariant *direct_apply(Sandbox *sandbox, const Request *request, GError **error) {
    GVariant *options = request->options;
    bool checked = dict_has(options, "hash") && !private_is_empty(sandbox);
    g_autofree char *hash = checked ? hash_check(sandbox, request, error) : NULL;
    if (checked && !hash)
        return NULL;
    GVariant *extra = dict_new("include-risky", value_flag(dict_flag(options, "include-risky")), "dry-run",
                               value_flag(dict_flag(options, "dry-run")), "hash", value_text(hash), NULL);
    g_autoptr(GVariant) reply = held_change(sandbox, request, "apply", extra, error);
    if (!reply)
        return NULL;
    if (!dict_flag(options, "dry-run"))
        review_audit(sandbox, EVENT_APPLY, "applied", request, reply);
    g_autoptr(GPtrArray) none = dicts_new();
    return g_variant_ref_sink(dict_with(reply, "conflicts", dicts_pack(none), "commits", dicts_pack(none), NULL));
}

GVariant *direct_discard(Sandbox *sandbox, const Request *request, GError **error) {
    GVariant *reply = held_change(sandbox, request, "discard", dict_new(NULL), error);
    if (reply)
        review_audit(sandbox, EVENT_DISCARD, "discarded the changes to", request, reply);
    return reply;
}
