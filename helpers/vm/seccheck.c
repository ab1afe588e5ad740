/* Has gVisor's kernel tell the guest's agent of each program. runsc connects to a socket of ours before it starts that
 * kernel, and we pass the connection on to the agent. */
#include "helpers/vm/launcher.h"

#include <json.h>
#include <sys/syscall.h>

#define ENDPOINT "/run/seccheck"
/* In protobuf: version 1. */
#define GREETING "\x08\x01"
#define CALL_END(number) "{'name': 'syscall/sysno/" G_STRINGIFY(number) "/exit'}"

/* While the socket is full, a program waits up to a second or so. Then its message is dropped, and counted.
 * sentry/exit_notify_parent would miss a program that its parent traces. */
static const char session[] = "{'trace_session': {'name': 'Default',"
                              " 'points': [{'name': 'sentry/clone', 'context_fields': ['group_id']},"
                              "            {'name': 'sentry/execve', 'context_fields': ['group_id', 'cwd']},"
                              "            {'name': 'sentry/task_exit', 'context_fields': ['group_id']},"
                              "            " CALL_END(SYS_execve) ", " CALL_END(
                                  SYS_execveat) "],"
                                                " 'sinks': [{'name': 'remote', 'config': {'endpoint': '" ENDPOINT
                                                "', 'retries': 100, 'backoff_max': '10ms'}}]}}";

static int listener = -1;
static int agent = -1;

int seccheck_listen(GError **error) {
    int ends[2];
    json_object *settings = json_tokener_parse(session);
    bool written = json_object_to_file(SECCHECK_SETTINGS, settings) == 0;
    json_object_put(settings);
    listener = written ? wire_listen(ENDPOINT) : -1;
    if (listener < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        error_format_errno(error, "cannot listen for runsc's trace points");
        return -1;
    }
    agent = ends[0];
    return ends[1];
}

int seccheck_listener(void) {
    return listener;
}

/* If this fails, runsc gets no greeting, and says so. */
void seccheck_accept(void) {
    g_auto(Fds) fds = {0};
    auto_fd int points = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (points >= 0 && wire_send(agent, "points", 0, dict_new("points", fds_copy(&fds, points), NULL), &fds))
        send(points, GREETING, strlen(GREETING), MSG_NOSIGNAL);
    fd_close(&listener);
    fd_close(&agent);
    unlink(ENDPOINT);
}
