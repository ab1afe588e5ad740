#include "helpers/files/draft.h"

#include <limits.h>
#include <signal.h>
#include <sys/stat.h>

#define DRAFT_PREFIX ".sandbox-"

/* Here, a signal handler can reach it. */
static char draft_path[PATH_MAX];

static void on_signal(int number) {
    unlink(draft_path);
    (void)signal(number, SIG_DFL);
    kill(getpid(), number);
}

bool name_is_draft(const char *name) {
    return g_str_has_prefix(name, DRAFT_PREFIX) && strlen(name) == strlen(DRAFT_PREFIX "XXXXXX");
}

bool draft_open(Draft *draft, const char *target) {
    g_autofree char *folder = g_path_get_dirname(target);
    if (g_snprintf(draft_path, sizeof draft_path, "%s/" DRAFT_PREFIX "XXXXXX", folder) >= (int)sizeof draft_path) {
        errno = ENAMETOOLONG;
        return false;
    }
    if (g_mkdir_with_parents(folder, 0755) < 0)
        return false;
    (void)signal(SIGHUP, on_signal);
    (void)signal(SIGINT, on_signal);
    (void)signal(SIGTERM, on_signal);
    draft->fd = g_mkstemp(draft_path);
    if (draft->fd < 0)
        return false;
    draft->target = target;
    return true;
}

bool draft_commit(Draft *draft, mode_t mode) {
    if (fchmod(draft->fd, mode) < 0)
        return false;
    if (rename(draft_path, draft->target) < 0)
        return false;
    draft->target = NULL;
    fd_close(&draft->fd);
    return true;
}

void draft_clear(Draft *draft) {
    if (!draft->target)
        return;
    int saved = errno;
    unlink(draft_path);
    fd_close(&draft->fd);
    errno = saved;
}
