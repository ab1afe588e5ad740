/* sandbox-undo: compares a workspace with its checkpoints, and takes it back to one, for the daemon. */
#include "common/protocol/tasks.h"
#include "helpers/checkpoints/jobs.h"

#include <git2.h>

/* It reads indexes and objects, and never a repository's settings. */
static bool job_prepare(const Wire *request) {
    return git_libgit2_init() > 0;
}

int main(void) {
    static const Task jobs[] = {{"plan", job_plan}, {"restore", job_restore}, {"diff", job_diff}, {NULL}};
    tasks_serve("sandbox-undo", jobs, job_prepare);
}
