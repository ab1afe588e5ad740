/* sandbox-trees: makes layers, and compares and merges workspaces, one job at a time, for the daemon. */
#include "common/protocol/progress.h"
#include "common/system/account.h"
#include "helpers/trees/jobs.h"

static const JobSpec jobs[] = {
    {"play", RUN_AS_OWNER, account_given, .run = job_play},
    {"switched", RUN_AS_OWNER, account_given, .run = job_switched},
    {"freeze", RUN_AS_OWNER, account_given, root_make_layer, job_freeze},
    {"held", RUN_AS_OWNER, account_given, root_open_private_store, job_held},
    {"diff", RUN_AS_OWNER, account_given, root_mount_views, job_diff},
    {"stage", RUN_AS_OWNER, account_given, root_mount_views, job_stage},
    {"rebuild", RUN_AS_OWNER, account_given, root_mount_views, job_rebuild},
    {"export", RUN_AS_OWNER, account_given, root_mount_views, job_export},
    {"follow", RUN_AS_OWNER, account_given, root_mount_views, job_follow},
    {"sync", RUN_AS_OWNER, account_given, root_mount_writable_views, job_sync},
    {"discard", RUN_AS_OWNER, account_given, root_mount_writable_views, job_discard},
    {"capture", RUN_AS_ROOT, .run = job_capture},
    {"capture-running", RUN_AS_ROOT, .run = job_capture_running},
    {"view", RUN_AS_ROOT, .run = job_view},
    {NULL},
};

int main(void) {
    progress_connect(TASK_FD);
    dispatch_serve(&(JobProgram){"sandbox-trees", jobs, .ends_with_daemon = true});
}
