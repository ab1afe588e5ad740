#include "helpers/checkpoints/session.h"

#include "common/trees/folder.h"

#include <linux/openat2.h>

bool root_open_store(JobContext *job, GError **error) {
    job->folder = open(dict_string(job->request, "store"), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (job->folder < 0)
        return error_errno(error, "cannot open the checkpoints");
    return true;
}

void session_begin(Session *session, JobContext *job, bool stores) {
    g_autoptr(GVariant) about = dict_child(job->request, "project");
    g_auto(GStrv) states = dict_strings(job->request, "states");
    *session =
        (Session){.request = job->request, .workspace = dict_string(job->request, "workspace"), .stores = stores};
    session->store = fd_steal(&job->folder);
    session->packs = packs_new(session->store, dict_number(job->request, "pack"), !stores);
    session->project = project_new(about);
    history_init(&session->history, session->packs, (const char *const *)states);
    mounts_fence();
}

void session_clear(Session *session) {
    g_autoptr(Wire) moved = session->scope_asked ? wire_receive(TASK_FD) : NULL;
    history_clear(&session->history);
    project_free(session->project);
    packs_free(session->packs);
    fd_close(&session->store);
}

void session_ask_for_scope(Session *session) {
    if (g_atomic_int_compare_and_exchange(&session->scope_asked, false, true))
        wire_send(TASK_FD, "scope", 0, NULL, NULL);
}

const char *session_area_path(const Session *session, const char *area) {
    return str_equal(area, AREA_WORKSPACE) ? session->workspace : area;
}

int session_open_area(const Session *session, const char *area) {
    return file_open(AT_FDCWD, session_area_path(session, area), O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
}

bool store_error(GError **error) {
    if (errno == EBADMSG)
        return error_set(error, ERROR_FAILED, "the checkpoint is damaged; `sandboxctl checkpoints` lists the others");
    return error_errno(error, "cannot use the checkpoints in " STATE_FOLDER);
}

bool path_is_ignored(Project *project, int top, const char *path) {
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        g_autofree char *folder = g_strndup(path, (size_t)(slash - path));
        if (project_ignores(project, top, "", folder, true))
            return true;
    }
    return project_ignores(project, top, "", path, false);
}
