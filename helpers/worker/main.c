/* sandbox-worker: does one job for the daemon, and exits. It has the jobs that need root for at least one step, and
 * that could block the daemon: on a user's file, a large folder, or another namespace. */
#include "common/system/account.h"
#include "helpers/worker/jobs.h"

#include <sys/stat.h>

static const JobSpec jobs[] = {
    {"survey", RUN_AS_OWNER, account_given, root_open_private_store, job_survey},
    {"last-write", RUN_AS_OWNER, account_given, root_begin_search, job_last_write},
    {"secret-command", RUN_AS_OWNER, account_lookup, root_decrypt_secret, job_secret_command},
    {"mount", RUN_AS_OWNER_WITH_RESERVE, account_refresh, root_mount_storage, job_mount},
    {"cover", RUN_AS_OWNER_WITH_RESERVE, account_given, root_enter_sandbox, job_cover},
    {"attach", RUN_AS_ROOT, account_given, .run = job_attach},
    {"detach", RUN_AS_ROOT, .run = job_detach},
    {"measure", RUN_AS_ROOT, .run = job_measure},
    {"keep-memory", RUN_AS_ROOT, .run = job_keep_memory},
    {"delete", RUN_AS_ROOT, .run = job_delete},
    {"ruleset", RUN_AS_ROOT, .run = job_ruleset},
    {"count-rejected", RUN_AS_ROOT, .run = job_count_rejected},
    {"sockets", RUN_AS_ROOT, .run = job_sockets},
    {"secret-seal", RUN_AS_ROOT, .run = job_secret_seal},
    {"secret-value", RUN_AS_ROOT, .root_step = root_decrypt_secret, .run = job_secret_value},
    {"log", RUN_AS_ROOT, .run = job_log},
    {NULL},
};

int main(void) {
    umask(077);
    dispatch_serve(&(JobProgram){"sandbox-worker", jobs});
}
