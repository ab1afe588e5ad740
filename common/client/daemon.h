/* Calls to sandboxd. */
#pragma once

#include "common/base/dict.h"
#include "common/client/connection.h"
#include "common/protocol/bus-names.h"

/* first, the argument before the options, and options may each be NULL, and are sunk. Returns the reply's last value.
 */
GVariant *manager_call(const char *method, GVariant *first, GVariant *options, Fds *fds, GError **error);
/* sandbox is its description. A method without results gives an empty tuple. */
GVariant *sandbox_call(GVariant *sandbox, const char *method, GVariant *first, GVariant *options, Fds *fds,
                       GError **error);
/* If set, the next call runs this about five times a second while it waits. It may make calls of its own. */
extern void (*daemon_meanwhile)(void);
/* If set, this makes each call, and waits for its reply. It returns NULL if none has come by the deadline. */
extern BusMessage *(*daemon_caller)(BusConnection *bus, const BusCall *call, gint64 deadline);
/* For any object and interface. */
GVariant *daemon_call(const char *path, const char *interface, const char *method, GVariant *first, GVariant *options,
                      Fds *fds, GError **error);
/* The description of the named sandbox, or with NULL, of the current folder's. */
GVariant *sandbox_find(const char *name, GError **error);
/* With no more than it takes to run a command there. */
GVariant *sandbox_find_briefly(const char *name, GError **error);
/* Finds a sandbox in the same way, and runs a command in it. The reply has that description as "sandbox". */
GVariant *sandbox_exec(const char *name, GVariant *argv, GVariant *options, Fds *fds, GError **error);
bool workspace_is_missing(GVariant *sandbox);
/* The names of the kept sandboxes whose workspaces no longer exist. */
GPtrArray *strays_find(void);
/* Calls Set, and prints its notices. Sinks options. */
GVariant *sandbox_set(GVariant *sandbox, GVariant *options, GError **error);
/* Creates the volume unless it exists. */
bool volume_ensure(const char *name, GError **error);
/* Has the daemon signal these events from now on, also after it has restarted. */
bool daemon_subscribe(const char *const *events, GError **error);
/* Waits until one may have happened, or until other, if not -1, is readable. Signals can be forged, so they are only
 * a reason to ask the daemon. */
bool daemon_await(int other, GError **error);
/* The bus allows each user only so many connections, so none is kept while a command runs. */
void daemon_disconnect(void);

/* Floating values for the options "directory" and "caller-env". */
GVariant *value_directory(void);
GVariant *value_environment(void);
