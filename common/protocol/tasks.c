#include "common/protocol/tasks.h"

#include <signal.h>

void tasks_serve(const char *program, const Task *tasks, bool (*prepare)(const Wire *request)) {
    GError *error = NULL;
    Wire *request = wire_receive(TASK_FD);
    if (!request || fcntl(TASK_FD, F_SETFD, FD_CLOEXEC) < 0 || (prepare && !prepare(request))) {
        g_printerr("%s is started by sandboxd; see sandboxctl --help\n", program);
        _exit(EXIT_FAILURE);
    }
    (void)signal(SIGPIPE, SIG_IGN);
    while (tasks->name && !wire_is(request, tasks->name))
        tasks++;
    if (!tasks->name)
        error_format(&error, ERROR_UNSUPPORTED, "%s cannot do '%s': restart sandboxd", program, request->type);
    GVariant *result = tasks->name ? tasks->run(request, &error) : NULL;
    bool sent = result ? wire_send(TASK_FD, "reply", 0, result, NULL) : wire_send_error(TASK_FD, 0, error);
    /* Exit handlers may expect to inspect this process, which stopped being possible when it changed its user. */
    _exit(sent ? EXIT_SUCCESS : EXIT_FAILURE);
}
