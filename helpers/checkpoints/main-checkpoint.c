/* sandbox-checkpoint: takes a checkpoint, or tidies a folder's store, for the daemon. */
#include "common/system/account.h"
#include "helpers/checkpoints/jobs.h"
#include "helpers/checkpoints/scan.h"

#include <sys/statvfs.h>

static GVariant *job_take(JobContext *job, GError **error) {
    g_auto(Session) session;
    session_begin(&session, job, true);
    g_autoptr(GPtrArray) uncovered = dicts_new();
    Scan scan = {dict_flag(job->request, "thorough"), dict_number(job->request, "room"), .uncovered = uncovered};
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

static const JobSpec jobs[] = {
    {"take", RUN_AS_OWNER, account_given, root_open_store, job_take},
    {"collect", RUN_AS_OWNER, account_given, root_open_store, job_collect},
    {"verify", RUN_AS_OWNER, account_given, root_open_store, job_verify},
    {NULL},
};

int main(void) {
    dispatch_serve(&(JobProgram){"sandbox-checkpoint", jobs, .ends_with_daemon = true});
}
