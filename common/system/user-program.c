#include "common/system/user-program.h"

#include "common/protocol/tasks.h"

#include <sys/wait.h>

#define OUTPUT_LIMIT ((size_t)1024 * 1024)

GString *user_program_run(const char *const *argv, const char *const *env) {
    GPid pid = 0;
    auto_fd int out = -1;
    int status = 0;
    /* The user can trace it, so it must not run in the daemon's control group. */
    if (!task_enter_scope())
        return NULL;
    if (!g_spawn_async_with_pipes("/", (char **)argv, (char **)env,
                                  G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL, &pid, NULL, &out,
                                  NULL, NULL))
        return NULL;
    g_autoptr(GString) output = fd_read_all(out, OUTPUT_LIMIT);
    fd_close(&out);
    if (waitpid(pid, &status, 0) != pid || status != 0)
        return NULL;
    return g_steal_pointer(&output);
}
