#include "service/storage/private.h"

#include "common/protocol/layout.h"
#include "service/backend/freeze.h"
#include "service/model/project.h"
#include "service/storage/review-job.h"
#include "service/storage/tree.h"

static char *store_path(const Sandbox *sandbox) {
    return g_build_filename(sandbox->folder, PRIVATE_STORE, NULL);
}

bool private_is_empty(const Sandbox *sandbox) {
    g_autofree char *path = store_path(sandbox);
    g_autoptr(GDir) listing = g_dir_open(path, 0, NULL);
    return !listing || !g_dir_read_name(listing);
}

GVariant *private_job_run(Sandbox *sandbox, const Request *request, const char *action, GVariant *extra, const Fds *fds,
                          GError **error) {
    g_autoptr(GVariant) given = g_variant_ref_sink(extra);
    g_autofree char *store = store_path(sandbox);
    GVariant *paths = paths_settle(sandbox_workspace(sandbox), request ? request->options : NULL, error);
    if (!paths)
        return NULL;
    g_autoptr(GVariant) body = g_variant_ref_sink(dict_with(
        given, "action", value_text(action), "user", owner_identity(sandbox, request ? request->caller : NULL),
        "project", project_about(sandbox), "store", value_bytes(store), "paths", paths, NULL));
    g_autoptr(Freeze) frozen = freeze_begin(sandbox, error);
    return frozen ? trees_run(sandbox, "held", body, fds, error) : NULL;
}
