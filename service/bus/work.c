#include "service/bus/work.h"

#include "service/ops/derive.h"
#include "service/ops/describe.h"
#include "service/ops/fork.h"
#include "service/ops/review.h"
#include "service/ops/snapshot.h"
#include "service/ops/trash.h"

/* Takes the reference. */
static GVariant *reply_with(GVariant *result) {
    g_autoptr(GVariant) held = result;
    return held ? g_variant_new("(@a{sv})", held) : NULL;
}

static const char *first_text(const Call *call) {
    return g_variant_get_string(call->first, NULL);
}

GVariant *handle_diff(Call *call, GError **error) {
    Request request = gate_request(call);
    return reply_with(review_diff(call->sandbox, &request, &call->fds, error));
}

GVariant *handle_apply(Call *call, GError **error) {
    Request request = gate_request(call);
    return reply_with(review_apply(call->sandbox, &request, error));
}

GVariant *handle_discard(Call *call, GError **error) {
    Request request = gate_request(call);
    g_autoptr(FiberLock) held = fiber_lock(&call->sandbox->lock);
    return reply_with(trash_discard(call->sandbox, &request, error));
}

GVariant *handle_sync(Call *call, GError **error) {
    Request request = gate_request(call);
    return reply_with(review_sync(call->sandbox, &request, error));
}

GVariant *handle_acknowledge_commits(Call *call, GError **error) {
    Request request = gate_request(call);
    return reply_if(review_acknowledge(call->sandbox, &request, error));
}

GVariant *handle_snapshot(Call *call, GError **error) {
    Request request = gate_request(call);
    return reply_with(snapshot_take(call->sandbox, &request, error));
}

GVariant *handle_list_snapshots(Call *call, GError **error) {
    return g_variant_new("(@aa{sv})", snapshots_describe(call->sandbox));
}

GVariant *handle_restore_snapshot(Call *call, GError **error) {
    Request request = gate_request(call);
    return reply_with(snapshot_restore(call->sandbox, first_text(call), &request, error));
}

GVariant *handle_remove_snapshot(Call *call, GError **error) {
    return reply_if(snapshot_remove(call->sandbox, first_text(call), &call->caller, error));
}

GVariant *handle_fork(Call *call, GError **error) {
    Request request = gate_request(call);
    g_autoptr(GPtrArray) notices = list_new();
    g_autoptr(GPtrArray) forks = sandbox_fork(call->sandbox, &request, notices, error);
    g_autoptr(GPtrArray) descriptions = dicts_new();
    for (unsigned i = 0; forks && i < forks->len; i++)
        dicts_add(descriptions, sandbox_describe(forks->pdata[i]));
    return forks ? g_variant_new("(@a{sv})", dict_new("forks", dicts_pack(descriptions), "notices",
                                                      value_texts(list_strv(notices)), NULL))
                 : NULL;
}

GVariant *handle_save_home(Call *call, GError **error) {
    return reply_if(home_save(call->sandbox, first_text(call), &call->caller, error));
}

GVariant *handle_verify(Call *call, GError **error) {
    Request request = gate_request(call);
    auto_fd int lease = -1;
    g_autoptr(Sandbox) verifier = sandbox_verifier(call->sandbox, &request, &lease, error);
    g_autoptr(GVariant) description = verifier ? g_variant_ref_sink(sandbox_describe(verifier)) : NULL;
    GVariant *verifies = verifier ? verifier->record->verifies : NULL;
    g_autoptr(GVariant) lacks = dict_child(verifies, "lacks");
    return verifier
               ? g_variant_new("(@a{sv})", dict_with(description, "hash", value_text(dict_string(verifies, "hash")),
                                                     "lacks", lacks, "lease", fds_give(&call->fds, &lease), NULL))
               : NULL;
}
