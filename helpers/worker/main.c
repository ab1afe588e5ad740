/* sandbox-worker: does one job for the daemon, and exits. Whatever can block on a user's file, the user database or
 * a large folder happens here. */
#include "helpers/worker/worker.h"

#include <sys/stat.h>

static const Task jobs[] = {
    {"plan", job_plan},
    {"templates", job_templates},
    {"mount", job_mount},
    {"attach", job_attach},
    {"cover", job_cover},
    {"detach", job_detach},
    {"measure", job_measure},
    {"ruleset", job_ruleset},
    {"delete", job_delete},
    {"log", job_log},
    {"survey", job_survey},
    {"count-rejected", job_count_rejected},
    {"rules", job_rules},
    {"links", job_links},
    {"project", job_project},
    {"resolve", job_resolve},
    {"explain-path", job_explain_path},
    {"last-write", job_last_write},
    {"sockets", job_sockets},
    {"secret-seal", job_secret_seal},
    {"secret-read", job_secret_read},
    {"secret-registry", job_secret_registry},
    {"ssh", job_ssh},
    {"known-hosts", job_known_hosts},
    {NULL},
};

bool worker_enter_scope(void) {
    static bool entered;
    g_autoptr(Wire) answer = !entered && wire_send(WORKER_FD, "scope", 0, NULL, NULL) ? wire_receive(WORKER_FD) : NULL;
    entered = entered || answer;
    return entered;
}

int main(void) {
    umask(077);
    tasks_serve("sandbox-worker", jobs, NULL);
}
