#include "common/system/dispatch.h"

#include "common/system/privilege.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>

#define IDLE_MILLISECONDS 50

static void job_context_clear(JobContext *job) {
    g_clear_pointer(&job->owner, g_variant_unref);
    fd_close(&job->folder);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(JobContext, job_context_clear)

static const JobSpec *spec_find(const JobProgram *program, const Wire *message, GError **error) {
    for (const JobSpec *spec = program->jobs; spec->name; spec++)
        if (wire_is(message, spec->name))
            return spec;
    error_format(error, ERROR_UNSUPPORTED, "%s cannot do '%s': restart sandboxd", program->name, message->type);
    return NULL;
}

static bool owner_find(const JobSpec *spec, JobContext *job, GError **error) {
    if (!spec->find_owner && spec->runs_as == RUN_AS_ROOT)
        return true;
    if (!spec->find_owner)
        return error_set(error, ERROR_FAILED, "the job '%s' has no owner", spec->name);
    job->owner = spec->find_owner(job->request, error);
    if (!job->owner)
        return false;
    return privilege_check_user(job->owner, error);
}

static bool identity_take(const JobSpec *spec, GVariant *owner, GError **error) {
    switch (spec->runs_as) {
    case RUN_AS_ROOT:
        return true;
    case RUN_AS_OWNER:
        return privilege_drop(owner, error);
    case RUN_AS_OWNER_WITH_RESERVE:
        return privilege_lower(owner, error);
    }
    return error_set(error, ERROR_FAILED, "the job '%s' does not say whom it runs as", spec->name);
}

GVariant *dispatch_run(const JobProgram *program, Wire *message, GError **error) {
    g_auto(JobContext) job = {.message = message, .request = message->body, .folder = -1};
    const JobSpec *spec = spec_find(program, message, error);
    if (!spec)
        return NULL;
    if (program->ends_with_daemon && !task_end_with_daemon(error))
        return NULL;
    if (!owner_find(spec, &job, error))
        return NULL;
    if (spec->root_step && !spec->root_step(&job, error))
        return NULL;
    if (!identity_take(spec, job.owner, error))
        return NULL;
    /* Again, since the user may have changed. */
    if (program->ends_with_daemon && !task_end_with_daemon(error))
        return NULL;
    return spec->run(&job, error);
}

/* A program that was started ahead takes its page faults while it has nothing to do. */
static void pages_touch(void) {
    if (poll(&(struct pollfd){.fd = TASK_FD, .events = POLLIN}, 1, IDLE_MILLISECONDS) == 0 &&
        mlockall(MCL_CURRENT) == 0)
        munlockall();
}

void dispatch_serve(const JobProgram *program) {
    GError *error = NULL;
    pages_touch();
    Wire *message = wire_receive(TASK_FD);
    if (!message || fcntl(TASK_FD, F_SETFD, FD_CLOEXEC) < 0) {
        g_printerr("%s is started by sandboxd; see sandboxctl --help\n", program->name);
        _exit(EXIT_FAILURE);
    }
    (void)signal(SIGPIPE, SIG_IGN);
    GVariant *result = dispatch_run(program, message, &error);
    bool sent = result ? wire_send(TASK_FD, "reply", 0, result, NULL) : wire_send_error(TASK_FD, 0, error);
    /* Exit handlers may expect to inspect this process, which stopped being possible when it changed its user. */
    _exit(sent ? EXIT_SUCCESS : EXIT_FAILURE);
}
