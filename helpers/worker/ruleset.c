/* Works on a sandbox's nftables table, inside its network namespace. */
#include "nft/ruleset.h"
#include "helpers/worker/jobs.h"

#include <sched.h>

static bool namespace_enter(Wire *request, GError **error) {
    auto_fd int netns = wire_take_fd(request, "namespace");
    if (setns(netns, CLONE_NEWNET) < 0)
        return error_errno(error, "cannot enter the sandbox's network namespace");
    return true;
}

GVariant *job_ruleset(JobContext *job, GError **error) {
    g_autoptr(Rules) rules = rules_parse(job->request, error);
    Range stand_ins;
    if (!rules || !namespace_enter(job->message, error))
        return NULL;
    if (!range_parse(dict_string(job->request, "stand-ins"), &stand_ins)) {
        error_format(error, ERROR_INVALID, "the range of stand-ins is malformed");
        return NULL;
    }
    return ruleset_load(rules, &stand_ins, error) ? dict_new(NULL) : NULL;
}

GVariant *job_count_rejected(JobContext *job, GError **error) {
    guint64 packets = 0;
    if (!namespace_enter(job->message, error))
        return NULL;
    if (!ruleset_take_count(&packets, error))
        return NULL;
    return dict_new("packets", value_number(packets), NULL);
}
