/* Init's children, each in a scope of its own before it runs anything. A scope takes longer than all the rest of a
 * command's start, so a spare child waits in the next one. backend.h describes each function. */
#pragma once

#include "service/backend/namespaces/state.h"

/* Both sink body, which for a call may be NULL. */
void init_send(const Sandbox *sandbox, const char *type, GVariant *body);
Wire *init_call(const Sandbox *sandbox, const char *type, GVariant *body, GError **error);
Wire *init_call_within(const Sandbox *sandbox, const char *type, GVariant *body, gint64 patience, GError **error);

/* Parks the child that becomes a virtual machine's launcher. */
bool launcher_park(Sandbox *sandbox, GError **error);
void spare_park_first(Sandbox *sandbox, const BackendSetup *setup);
guint64 command_next_id(const Sandbox *sandbox);
Wire *command_spawn(Sandbox *sandbox, GVariant *request, pid_t *pid, GError **error);
void command_release(Sandbox *sandbox, guint64 id, bool run);
Wire *command_attach(Sandbox *sandbox, guint64 id, GVariant *options, GError **error);
void command_kill_all(Sandbox *sandbox, guint64 id);
bool command_signal(Sandbox *sandbox, guint64 id, int signal, GError **error);
void command_acknowledge(Sandbox *sandbox, guint64 id, const char *notes);
void commands_tell(Sandbox *sandbox, const char *line);
bool commands_linger(Sandbox *sandbox);
bool commands_read_activity(Sandbox *sandbox, Activity *activity);
