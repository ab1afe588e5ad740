/* Looks a directly shared workspace over for the state of its risky files. */
#include "common/trees/survey.h"
#include "helpers/worker/jobs.h"

/* Only root can reach the sandbox's private store. The survey does without, if there is none. */
bool root_open_private_store(JobContext *job, GError **error) {
    g_autoptr(GVariant) about = dict_child(job->request, "survey");
    if (dict_has(about, "store"))
        job->folder = open(dict_string(about, "store"), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return true;
}

GVariant *job_survey(JobContext *job, GError **error) {
    g_autoptr(GVariant) about = dict_child(job->request, "survey");
    return survey_run(about, job->folder, error);
}
