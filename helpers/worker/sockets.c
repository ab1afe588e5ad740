/* Which programs in a sandbox listen, and which one made a connection. */
#include "common/system/sockets.h"
#include "helpers/worker/jobs.h"

#include <sched.h>

/* Only sockets that a command holds are listed, which leaves out the gateway's. */
GVariant *job_sockets(JobContext *job, GError **error) {
    auto_fd int netns = wire_take_fd(job->message, "namespace");
    g_autofree char *pattern = g_build_filename(dict_string(job->request, "cgroup"), "*.scope/cgroup.procs", NULL);
    if (setns(netns, CLONE_NEWNET) < 0) {
        error_format_errno(error, "cannot enter the sandbox's network namespace");
        return NULL;
    }
    g_autoptr(GPtrArray) found = sockets_find(pattern, job->request);
    return dict_new("sockets", dicts_pack(found), NULL);
}
