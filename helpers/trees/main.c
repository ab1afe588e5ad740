/* sandbox-trees: makes layers, and compares and merges workspaces, one job at a time, for the daemon. */
#include "common/protocol/progress.h"
#include "common/protocol/tasks.h"
#include "common/system/privilege.h"
#include "common/trees/folder.h"
#include "helpers/trees/jobs.h"

#include <git2.h>
#include <linux/openat2.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>

static const Task jobs[] = {{"freeze", job_freeze},   {"capture", job_capture},
                            {"view", job_view},       {"diff", job_diff},
                            {"stage", job_stage},     {"play", job_play},
                            {"sync", job_sync},       {"discard", job_discard},
                            {"rebuild", job_rebuild}, {"switched", job_switched},
                            {"held", job_held},       {"export", job_export},
                            {"follow", job_follow},   {NULL}};

/* We run in a scope of our own, and the next daemon must find nothing writing. */
static bool daemon_follow(void) {
    return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && poll(&(struct pollfd){.fd = DAEMON_FD}, 1, 0) == 0;
}

bool owner_become(Wire *request, GError **error) {
    g_autoptr(GVariant) user = dict_child(request->body, "user");
    /* A change of user forgets the signal. */
    return privilege_drop(user, error) && (daemon_follow() || error_set(error, ERROR_CANCELLED, "the daemon has gone"));
}

int real_open(const char *path, GError **error) {
    int folder = file_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    if (folder < 0)
        path_error("open the project", path, error);
    return folder;
}

static bool job_prepare(const Wire *request) {
    /* Only its algorithms and its object database are used, and its start-up reads no setting that we obey. */
    if (g_strv_contains(STRV("diff", "stage", "sync", "switched", "held"), request->type))
        git_libgit2_init();
    progress_connect(DAEMON_FD);
    return daemon_follow();
}

int main(void) {
    tasks_serve("sandbox-trees", jobs, job_prepare);
}
