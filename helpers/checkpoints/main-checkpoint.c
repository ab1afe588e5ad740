/* sandbox-checkpoint: takes a checkpoint, or tidies a folder's store, for the daemon. */
#include "common/protocol/tasks.h"
#include "helpers/checkpoints/jobs.h"
#include "helpers/checkpoints/scan.h"

#include <sys/statvfs.h>

static GVariant *job_take(Wire *request, GError **error) {
    g_auto(Session) session;
    if (!session_begin(&session, request, true, error))
        return NULL;
    g_autoptr(GPtrArray) uncovered = dicts_new();
    Scan scan = {dict_flag(request->body, "thorough"), dict_number(request->body, "room"), .uncovered = uncovered};
    struct statvfs disk;
    if (fstatvfs(session.store, &disk) == 0)
        scan.room = MIN(scan.room, (guint64)disk.f_bavail * disk.f_frsize);
    if (!scan_run(&session, &scan, error))
        return NULL;
    g_autofree char *state = blob_format(&scan.state.blob);
    return dict_new("state", value_text(state), "size", value_number(packs_added(session.packs)), "changed",
                    value_flag(scan.changed), "lost", value_number(scan.lost), "uncovered", dicts_pack(uncovered),
                    NULL);
}

int main(void) {
    static const Task jobs[] = {{"take", job_take}, {"collect", job_collect}, {"verify", job_verify}, {NULL}};
    tasks_serve("sandbox-checkpoint", jobs, NULL);
}
