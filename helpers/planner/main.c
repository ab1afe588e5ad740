/* sandbox-planner: reads a user's own files and settings for the daemon, one job at a time. As root it only looks the
 * user up and becomes them. service/model/workers.c lists the names of these jobs too. */
#include "common/system/account.h"
#include "helpers/planner/jobs.h"

#include <sys/stat.h>

static const JobSpec jobs[] = {
    {"plan", RUN_AS_OWNER, account_lookup, .run = job_plan},
    {"rules", RUN_AS_OWNER, account_lookup, .run = job_rules},
    {"links", RUN_AS_OWNER, account_lookup, .run = job_links},
    {"templates", RUN_AS_OWNER, account_lookup, .run = job_templates},
    {"project", RUN_AS_OWNER, account_lookup, .run = job_project},
    {"resolve", RUN_AS_OWNER, account_lookup, .run = job_resolve},
    {"explain-path", RUN_AS_OWNER, account_lookup, .run = job_explain_path},
    {"secret-registry", RUN_AS_OWNER, account_lookup, .run = job_secret_registry},
    {"ssh", RUN_AS_OWNER, account_lookup, .run = job_ssh},
    {"known-hosts", RUN_AS_OWNER, account_lookup, .run = job_known_hosts},
    {"copies", RUN_AS_OWNER, account_lookup, .run = job_copies},
    {NULL},
};

int main(void) {
    umask(077);
    dispatch_serve(&(JobProgram){"sandbox-planner", jobs});
}
