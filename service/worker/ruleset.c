/* Loads a sandbox's nftables table, inside its network namespace. */
#include "nft/ruleset.h"
#include "service/worker/worker.h"

#include <sched.h>

GVariant *job_ruleset(Wire *request, GError **error) {
    auto_fd int netns = wire_take_fd(request, "namespace");
    g_autoptr(Rules) rules = rules_from_plan(request->body, error);
    Range stand_ins;
    if (!rules)
        return NULL;
    if (setns(netns, CLONE_NEWNET) < 0 || !range_parse(dict_string(request->body, "stand-ins"), &stand_ins)) {
        error_format_errno(error, "cannot enter the sandbox's network namespace");
        return NULL;
    }
    return ruleset_load(rules, &stand_ins, error) ? dict_new(NULL) : NULL;
}
