/* sandbox-recorder: does one job for the daemon, and exits. It loads the recorder into the kernel, or reads what the
 * daemon has stored of a sandbox's programs. */
#include "common/system/account.h"
#include "helpers/recorder/jobs.h"

static const JobSpec jobs[] = {
    {"load", RUN_AS_ROOT, .run = job_load},
    {"list", RUN_AS_OWNER, account_given, root_read_programs, job_list},
    {"running", RUN_AS_OWNER, account_given, root_read_programs, job_running},
    {NULL},
};

int main(void) {
    dispatch_serve(&(JobProgram){"sandbox-recorder", jobs});
}
