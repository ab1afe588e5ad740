/* sandbox-worker: does one job for the daemon, and exits. Whatever can block on a user's file, the user database or
 * a large folder happens here. */
#include "service/worker/worker.h"

#include <signal.h>
#include <sys/stat.h>

static const struct {
    const char *name;
    GVariant *(*run)(Wire *request, GError **error);
} jobs[] = {
    {"plan", job_plan},
    {"templates", job_templates},
    {"mount", job_mount},
    {"attach", job_attach},
    {"detach", job_detach},
    {"measure", job_measure},
    {"ruleset", job_ruleset},
    {"delete", job_delete},
    {"log", job_log},
    {"survey", job_survey},
    {"count-rejected", job_count_rejected},
    {"rules", job_rules},
    {"project", job_project},
    {"resolve", job_resolve},
    {"explain-path", job_explain_path},
    {"sockets", job_sockets},
};

bool worker_enter_scope(void) {
    static bool entered;
    g_autoptr(Wire) answer = !entered && wire_send(WORKER_FD, "scope", 0, NULL, NULL) ? wire_receive(WORKER_FD) : NULL;
    entered = entered || answer;
    return entered;
}

static GVariant *job_run(Wire *request, GError **error) {
    for (size_t i = 0; i < G_N_ELEMENTS(jobs); i++)
        if (wire_is(request, jobs[i].name))
            return jobs[i].run(request, error);
    error_format(error, ERROR_UNSUPPORTED, "the worker cannot do '%s': restart sandboxd", request->type);
    return NULL;
}

int main(void) {
    g_autoptr(GError) error = NULL;
    g_autoptr(Wire) request = wire_receive(WORKER_FD);
    if (!request || fcntl(WORKER_FD, F_SETFD, FD_CLOEXEC) < 0) {
        g_printerr("sandbox-worker is started by sandboxd; see sandboxctl --help\n");
        return EXIT_FAILURE;
    }
    (void)signal(SIGPIPE, SIG_IGN);
    umask(077);
    GVariant *result = job_run(request, &error);
    bool sent = result ? wire_send(WORKER_FD, "reply", 0, result, NULL) : wire_send_error(WORKER_FD, 0, error);
    /* Exit handlers may expect to inspect this process, which stopped being possible when it changed its user. */
    _exit(sent ? EXIT_SUCCESS : EXIT_FAILURE);
}
