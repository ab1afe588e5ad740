/* The daemon's connection to one sandbox's init, and its hold on that process. */
#pragma once

#include "common/protocol/wire.h"
#include "service/model/sandbox.h"

/* For an answer of init's, unless the call names another time. */
#define INIT_PATIENCE (30 * SECONDS)

/* Called from the link's own fiber, so it must not wait. message is NULL, once, when the connection has ended. */
typedef void (*LinkHandler)(Sandbox *sandbox, Link *link, Wire *message);

/* Connects, and checks that the peer is PID 1 of this sandbox's service. Events wait for link_listen(). */
Link *link_open(Sandbox *sandbox, LinkHandler handler, GError **error);
/* For another program with a socket in the sandbox's folder. Only calls and events work on it, and a call may take as
 * long as patience. */
Link *link_open_helper(Sandbox *sandbox, const char *name, gint64 patience, LinkHandler handler, GError **error);
void link_listen(Link *link);
Link *link_ref(Link *link);
void link_unref(Link *link);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Link, link_unref)
void link_close(Link *link);
bool link_is_open(const Link *link);

pid_t link_pid(const Link *link);
/* Whether init has exited, and with it every process inside. If the connection has ended, it waits a moment for that.
 */
bool link_await_exit(const Link *link);
/* One of init's namespaces, such as "net"; -1 on failure. */
int link_open_namespace(const Link *link, const char *name);
/* Its root folder, or base below that, which nothing inside can change; -1 on failure. */
int link_open_root(const Link *link, const char *base);
/* Whether the process behind pidfd is alive, has this uid, and is in init's PID namespace and in that unit. */
bool link_check_process(const Link *link, int pidfd, pid_t pid, uid_t uid, const char *unit);
/* The path of a file in the control group of the sandbox's commands. */
char *link_cgroup_file(const Link *link, const char *name);

/* All sink body, and wait. */
bool link_send(Link *link, const char *type, GVariant *body, const Fds *fds);
Wire *link_call(Link *link, const char *type, GVariant *body, const Fds *fds, GError **error);
Wire *link_call_within(Link *link, const char *type, GVariant *body, const Fds *fds, gint64 patience, GError **error);
