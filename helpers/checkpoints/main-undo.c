/* sandbox-undo: compares a workspace with its checkpoints, and takes it back to one, for the daemon. */
#include "common/system/account.h"
#include "helpers/checkpoints/jobs.h"
#include "helpers/checkpoints/session.h"

#include <git2.h>

static const JobSpec jobs[] = {
    {"plan", RUN_AS_OWNER, account_given, root_open_store, job_plan},
    {"restore", RUN_AS_OWNER, account_given, root_open_store, job_restore},
    {"diff", RUN_AS_OWNER, account_given, root_open_store, job_diff},
    {NULL},
};

int main(void) {
    /* It reads indexes and objects, and never a repository's settings. */
    if (git_libgit2_init() < 0) {
        g_printerr("sandbox-undo cannot start libgit2\n");
        return EXIT_FAILURE;
    }
    dispatch_serve(&(JobProgram){"sandbox-undo", jobs, .ends_with_daemon = true});
}
