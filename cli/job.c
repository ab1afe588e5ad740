#include "cli/job.h"

#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/client/daemon.h"

#include <signal.h>

#define BAR "########################"

void progress_draw(GVariant *job) {
    guint64 total = MAX(dict_number(job, "total"), 1);
    guint64 done = MIN(dict_number(job, "done"), total);
    double share = (double)done / (double)total;
    g_autofree char *phase = text_escape(dict_string(job, "phase"));
    g_autofree char *size = size_format(done);
    g_autofree char *so_far = size_format(dict_number(job, "done"));
    if (dict_number(job, "total") == 0)
        (void)fprintf(stderr, "\r%s... %s\033[K", phase, dict_number(job, "done") ? so_far : "");
    else
        (void)fprintf(stderr, "\r%-10s [%-*.*s] %3d%% %s\033[K", phase, (int)strlen(BAR), (int)(share * strlen(BAR)),
                      BAR, (int)(share * 100), size);
}

bool job_run(GVariant *sandbox, const char *method, GError **error) {
    sigset_t interrupts;
    sigset_t before;
    sigemptyset(&interrupts);
    sigaddset(&interrupts, SIGINT);
    sigaddset(&interrupts, SIGTERM);
    g_autoptr(GVariant) reply = sandbox_call(sandbox, method, NULL, NULL, NULL, error);
    if (!reply)
        return false;
    const char *path = g_variant_get_string(reply, NULL);
    bool draws = isatty(STDERR_FILENO);
    g_autoptr(GVariant) job = NULL;
    sigprocmask(SIG_BLOCK, &interrupts, &before);
    while ((job = daemon_call(path, BUS_JOB, "Describe", NULL, NULL, NULL, error)) &&
           str_equal(dict_string(job, "state"), "running")) {
        if (draws)
            progress_draw(job);
        bool interrupted = sigtimedwait(&interrupts, NULL, &(struct timespec){.tv_nsec = 100000000}) > 0;
        g_autoptr(GVariant) cancelled =
            interrupted ? daemon_call(path, BUS_JOB, "Cancel", NULL, NULL, NULL, NULL) : NULL;
        g_variant_unref(job);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (draws)
        (void)fputs("\r\033[K", stderr);
    if (!job)
        return false;
    if (dict_has(job, "error"))
        return error_set(error, ERROR_FAILED, "%s", dict_string(job, "error"));
    return true;
}

bool job_restore(GVariant *sandbox, GError **error) {
    if (!isatty(STDERR_FILENO) || !str_equal(dict_string(sandbox, "state"), "archived") ||
        str_equal(dict_string(sandbox, "operation"), "archive"))
        return true;
    return job_run(sandbox, "Restore", error);
}

static bool drawn;

static void creation_draw(void) {
    g_autoptr(GVariant) list = manager_call("List", NULL, NULL, NULL, NULL);
    g_autoptr(GPtrArray) sandboxes = dicts_unpack(list);
    GVariant *latest = NULL;
    for (unsigned i = 0; i < sandboxes->len; i++)
        if (str_equal(dict_string(sandboxes->pdata[i], "operation"), "prepare") &&
            dict_number(sandboxes->pdata[i], "created") >= dict_number(latest, "created"))
            latest = sandboxes->pdata[i];
    g_autoptr(GVariant) job =
        latest ? daemon_call(dict_string(latest, "job"), BUS_JOB, "Describe", NULL, NULL, NULL, NULL) : NULL;
    for (unsigned i = 0; !job && i < sandboxes->len; i++)
        if (dict_flag(sandboxes->pdata[i], "checkpointing"))
            job = g_variant_ref_sink(dict_new("phase", value_text("taking a checkpoint"), NULL));
    if (job)
        progress_draw(job);
    drawn = drawn || job;
}

GVariant *job_create(GVariant *options, Fds *lease, GError **error) {
    daemon_meanwhile = isatty(STDERR_FILENO) ? creation_draw : NULL;
    GVariant *sandbox = manager_call("Create", NULL, options, lease, error);
    if (drawn)
        (void)fputs("\r\033[K", stderr);
    return sandbox;
}
