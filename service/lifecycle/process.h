/* The commands that run in a sandbox. Init forks them and carries their streams; the daemon gives each a scope, and
 * records it. */
#pragma once

#include "common/protocol/wire.h"
#include "service/model/sandbox.h"

/* Starts the sandbox if need be. An empty argv means the owner's shell. Returns the command's ID and, in fds, the
 * client's ends of its streams. */
GVariant *process_exec(Sandbox *sandbox, const Caller *caller, const char *const *argv, GVariant *options, Fds *fds,
                       GError **error);
/* Runs a detached command for the owner, without waiting for OnStart=. Sinks options. Returns its ID, or 0. */
guint64 process_detach_locked(Sandbox *sandbox, const char *const *argv, GVariant *options, GError **error);
/* False if the command still runs at the deadline. */
bool process_await_exit(Sandbox *sandbox, guint64 id, gint64 deadline);
/* Like process_exec(), for a command that is running, or that the history has. options are those of Process1.Attach. */
GVariant *process_attach(Sandbox *sandbox, const Caller *caller, guint64 id, GVariant *options, Fds *fds,
                         GError **error);
bool process_kill(Sandbox *sandbox, const Caller *caller, guint64 id, guint64 signal, GError **error);
char *process_bus_path(const Sandbox *sandbox, guint64 id);
/* The running commands and the history, by ID. */
GPtrArray *processes_describe(const Sandbox *sandbox);

/* Takes over the commands that init lists in its greeting, or that were saved with the memory. */
void processes_adopt(Sandbox *sandbox, GPtrArray *commands, guint64 last_id);
void process_exited(Sandbox *sandbox, GVariant *report);
/* Before a stop: lets what the last command left behind finish, if that has only just ended. */
void processes_await_leftovers(Sandbox *sandbox);
/* Waits a moment for init's last reports. */
void processes_await(Sandbox *sandbox);
/* Init is gone, so no report will come for those that are left. */
void processes_abandon(Sandbox *sandbox);
/* The same for those in a memory that is given up. */
void processes_abandon_saved(Sandbox *sandbox, const Memory *memory);
