/* Works on a sandbox's nftables table, inside its network namespace. */
#include "nft/ruleset.h"
#include "helpers/worker/worker.h"

#include <sched.h>

static bool namespace_enter(Wire *request, GError **error) {
    auto_fd int netns = wire_take_fd(request, "namespace");
    return setns(netns, CLONE_NEWNET) == 0 || error_errno(error, "cannot enter the sandbox's network namespace");
}

GVariant *job_ruleset(Wire *request, GError **error) {
    g_autoptr(Rules) rules = rules_parse(request->body, error);
    Range stand_ins;
    if (!rules || !namespace_enter(request, error))
        return NULL;
    if (!range_parse(dict_string(request->body, "stand-ins"), &stand_ins)) {
        error_format(error, ERROR_INVALID, "the range of stand-ins is malformed");
        return NULL;
    }
    return ruleset_load(rules, &stand_ins, error) ? dict_new(NULL) : NULL;
}

GVariant *job_count_rejected(Wire *request, GError **error) {
    guint64 packets = 0;
    return namespace_enter(request, error) && ruleset_take_count(&packets, error)
               ? dict_new("packets", value_number(packets), NULL)
               : NULL;
}
