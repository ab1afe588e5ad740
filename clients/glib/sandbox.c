/* The methods of Sandbox1. */
#include "private.h"

#include <unistd.h>

/**
 * SandboxdSandbox:
 *
 * One sandbox.
 */
struct _SandboxdSandbox {
    GObject parent;
    SandboxdClient *client;
    GVariant *description;
    char *name;
    char *path;
    int lease;
};

G_DEFINE_FINAL_TYPE(SandboxdSandbox, sandboxd_sandbox, G_TYPE_OBJECT)

static void sandbox_finalize(GObject *object) {
    SandboxdSandbox *self = SANDBOXD_SANDBOX(object);
    if (self->lease >= 0)
        close(self->lease);
    g_clear_object(&self->client);
    g_clear_pointer(&self->description, g_variant_unref);
    g_free(self->name);
    g_free(self->path);
    G_OBJECT_CLASS(sandboxd_sandbox_parent_class)->finalize(object);
}

static void sandboxd_sandbox_class_init(SandboxdSandboxClass *class) {
    G_OBJECT_CLASS(class)->finalize = sandbox_finalize;
}

static void sandboxd_sandbox_init(SandboxdSandbox *self) {
    self->lease = -1;
}

SandboxdSandbox *sandbox_new(const Exchange *exchange, GVariant *description) {
    SandboxdSandbox *self = g_object_new(SANDBOXD_TYPE_SANDBOX, NULL);
    self->client = g_object_ref(exchange->client);
    self->description = g_variant_ref(description);
    self->lease = reply_fd(exchange, description, "lease");
    g_variant_lookup(description, "name", "s", &self->name);
    g_variant_lookup(description, "path", "o", &self->path);
    return self;
}

const char *sandboxd_sandbox_get_name(SandboxdSandbox *self) {
    g_return_val_if_fail(SANDBOXD_IS_SANDBOX(self), NULL);
    return self->name;
}

/**
 * sandboxd_sandbox_get_path:
 *
 * Returns: its object path, for sandboxd_client_call()
 */
const char *sandboxd_sandbox_get_path(SandboxdSandbox *self) {
    g_return_val_if_fail(SANDBOXD_IS_SANDBOX(self), NULL);
    return self->path;
}

/**
 * sandboxd_sandbox_get_description:
 *
 * Returns: (transfer none): the a{sv} that came with this object; sandboxd_sandbox_describe() gives a fresh one
 */
GVariant *sandboxd_sandbox_get_description(SandboxdSandbox *self) {
    g_return_val_if_fail(SANDBOXD_IS_SANDBOX(self), NULL);
    return self->description;
}

static void sandbox_ask(SandboxdSandbox *self, const char *method, GVariant *options, bool has_result, GTask *task) {
    request_send(self->client, self->path, method, g_variant_new("(@a{sv})", options_copy(options)),
                 has_result ? "(a{sv})" : "()", has_result ? reply_first : reply_true, task);
}

/**
 * sandboxd_sandbox_describe_async:
 * @options: (nullable): the method's options, an a{sv}
 *
 * Asks for its present state.
 */
void sandboxd_sandbox_describe_async(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable,
                                     GAsyncReadyCallback callback, gpointer user_data) {
    g_return_if_fail(SANDBOXD_IS_SANDBOX(self) && OPTIONS_ARE_VALID(options));
    sandbox_ask(self, "Describe", options, true, g_task_new(self, cancellable, callback, user_data));
}

/**
 * sandboxd_sandbox_describe_finish:
 *
 * Returns: (transfer full): its description, an a{sv}
 */
GVariant *sandboxd_sandbox_describe_finish(SandboxdSandbox *self, GAsyncResult *result, GError **error) {
    g_return_val_if_fail(g_task_is_valid(result, self), NULL);
    return g_task_propagate_pointer(G_TASK(result), error);
}

/**
 * sandboxd_sandbox_describe:
 * @options: (nullable): the method's options, an a{sv}
 *
 * Blocks for sandboxd_sandbox_describe_async().
 *
 * Returns: (transfer full): its description, an a{sv}
 */
GVariant *sandboxd_sandbox_describe(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable,
                                    GError **error) {
    g_return_val_if_fail(SANDBOXD_IS_SANDBOX(self) && OPTIONS_ARE_VALID(options), NULL);
    g_auto(Blocking) blocking = blocking_begin();
    sandboxd_sandbox_describe_async(self, options, cancellable, blocking_done, &blocking);
    return sandboxd_sandbox_describe_finish(self, blocking_wait(&blocking), error);
}

/**
 * sandboxd_sandbox_start_async:
 * @options: (nullable): the method's options, an a{sv}
 *
 * Brings it to running from any state.
 */
void sandboxd_sandbox_start_async(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable,
                                  GAsyncReadyCallback callback, gpointer user_data) {
    g_return_if_fail(SANDBOXD_IS_SANDBOX(self) && OPTIONS_ARE_VALID(options));
    sandbox_ask(self, "Start", options, false, g_task_new(self, cancellable, callback, user_data));
}

gboolean sandboxd_sandbox_start_finish(SandboxdSandbox *self, GAsyncResult *result, GError **error) {
    g_return_val_if_fail(g_task_is_valid(result, self), false);
    return g_task_propagate_boolean(G_TASK(result), error);
}

/**
 * sandboxd_sandbox_start:
 * @options: (nullable): the method's options, an a{sv}
 *
 * Blocks for sandboxd_sandbox_start_async().
 *
 * Returns: whether it succeeded
 */
gboolean sandboxd_sandbox_start(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable, GError **error) {
    g_return_val_if_fail(SANDBOXD_IS_SANDBOX(self) && OPTIONS_ARE_VALID(options), false);
    g_auto(Blocking) blocking = blocking_begin();
    sandboxd_sandbox_start_async(self, options, cancellable, blocking_done, &blocking);
    return sandboxd_sandbox_start_finish(self, blocking_wait(&blocking), error);
}

/**
 * sandboxd_sandbox_pause_async:
 * @options: (nullable): the method's options, an a{sv}
 *
 * Freezes its commands.
 */
void sandboxd_sandbox_pause_async(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable,
                                  GAsyncReadyCallback callback, gpointer user_data) {
    g_return_if_fail(SANDBOXD_IS_SANDBOX(self) && OPTIONS_ARE_VALID(options));
    sandbox_ask(self, "Pause", options, false, g_task_new(self, cancellable, callback, user_data));
}

gboolean sandboxd_sandbox_pause_finish(SandboxdSandbox *self, GAsyncResult *result, GError **error) {
    g_return_val_if_fail(g_task_is_valid(result, self), false);
    return g_task_propagate_boolean(G_TASK(result), error);
}

/**
 * sandboxd_sandbox_pause:
 * @options: (nullable): the method's options, an a{sv}
 *
 * Blocks for sandboxd_sandbox_pause_async().
 *
 * Returns: whether it succeeded
 */
gboolean sandboxd_sandbox_pause(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable, GError **error) {
    g_return_val_if_fail(SANDBOXD_IS_SANDBOX(self) && OPTIONS_ARE_VALID(options), false);
    g_auto(Blocking) blocking = blocking_begin();
    sandboxd_sandbox_pause_async(self, options, cancellable, blocking_done, &blocking);
    return sandboxd_sandbox_pause_finish(self, blocking_wait(&blocking), error);
}

/**
 * sandboxd_sandbox_suspend_async:
 * @options: (nullable): the method's options, an a{sv}
 *
 * Saves a virtual machine's processes to the disk, until its next command.
 */
void sandboxd_sandbox_suspend_async(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable,
                                    GAsyncReadyCallback callback, gpointer user_data) {
    g_return_if_fail(SANDBOXD_IS_SANDBOX(self) && OPTIONS_ARE_VALID(options));
    sandbox_ask(self, "Suspend", options, true, g_task_new(self, cancellable, callback, user_data));
}

/**
 * sandboxd_sandbox_suspend_finish:
 *
 * Returns: (transfer full): the result of Suspend, an a{sv}
 */
GVariant *sandboxd_sandbox_suspend_finish(SandboxdSandbox *self, GAsyncResult *result, GError **error) {
    g_return_val_if_fail(g_task_is_valid(result, self), NULL);
    return g_task_propagate_pointer(G_TASK(result), error);
}

/**
 * sandboxd_sandbox_suspend:
 * @options: (nullable): the method's options, an a{sv}
 *
 * Blocks for sandboxd_sandbox_suspend_async().
 *
 * Returns: (transfer full): the result of Suspend, an a{sv}
 */
GVariant *sandboxd_sandbox_suspend(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable,
                                   GError **error) {
    g_return_val_if_fail(SANDBOXD_IS_SANDBOX(self) && OPTIONS_ARE_VALID(options), NULL);
    g_auto(Blocking) blocking = blocking_begin();
    sandboxd_sandbox_suspend_async(self, options, cancellable, blocking_done, &blocking);
    return sandboxd_sandbox_suspend_finish(self, blocking_wait(&blocking), error);
}

/**
 * sandboxd_sandbox_stop_async:
 * @options: (nullable): the method's options, an a{sv}
 *
 * Ends its commands, and keeps its home.
 */
void sandboxd_sandbox_stop_async(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable,
                                 GAsyncReadyCallback callback, gpointer user_data) {
    g_return_if_fail(SANDBOXD_IS_SANDBOX(self) && OPTIONS_ARE_VALID(options));
    sandbox_ask(self, "Stop", options, true, g_task_new(self, cancellable, callback, user_data));
}

/**
 * sandboxd_sandbox_stop_finish:
 *
 * Returns: (transfer full): the result of Stop, an a{sv}
 */
GVariant *sandboxd_sandbox_stop_finish(SandboxdSandbox *self, GAsyncResult *result, GError **error) {
    g_return_val_if_fail(g_task_is_valid(result, self), NULL);
    return g_task_propagate_pointer(G_TASK(result), error);
}

/**
 * sandboxd_sandbox_stop:
 * @options: (nullable): the method's options, an a{sv}
 *
 * Blocks for sandboxd_sandbox_stop_async().
 *
 * Returns: (transfer full): the result of Stop, an a{sv}
 */
GVariant *sandboxd_sandbox_stop(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable, GError **error) {
    g_return_val_if_fail(SANDBOXD_IS_SANDBOX(self) && OPTIONS_ARE_VALID(options), NULL);
    g_auto(Blocking) blocking = blocking_begin();
    sandboxd_sandbox_stop_async(self, options, cancellable, blocking_done, &blocking);
    return sandboxd_sandbox_stop_finish(self, blocking_wait(&blocking), error);
}

/**
 * sandboxd_sandbox_remove_async:
 * @options: (nullable): the method's options, an a{sv}
 *
 * Stops it, and moves it to the trash. With the option `purge`, it is deleted for good.
 */
void sandboxd_sandbox_remove_async(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable,
                                   GAsyncReadyCallback callback, gpointer user_data) {
    g_return_if_fail(SANDBOXD_IS_SANDBOX(self) && OPTIONS_ARE_VALID(options));
    sandbox_ask(self, "Remove", options, false, g_task_new(self, cancellable, callback, user_data));
}

gboolean sandboxd_sandbox_remove_finish(SandboxdSandbox *self, GAsyncResult *result, GError **error) {
    g_return_val_if_fail(g_task_is_valid(result, self), false);
    return g_task_propagate_boolean(G_TASK(result), error);
}

/**
 * sandboxd_sandbox_remove:
 * @options: (nullable): the method's options, an a{sv}
 *
 * Blocks for sandboxd_sandbox_remove_async().
 *
 * Returns: whether it succeeded
 */
gboolean sandboxd_sandbox_remove(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable, GError **error) {
    g_return_val_if_fail(SANDBOXD_IS_SANDBOX(self) && OPTIONS_ARE_VALID(options), false);
    g_auto(Blocking) blocking = blocking_begin();
    sandboxd_sandbox_remove_async(self, options, cancellable, blocking_done, &blocking);
    return sandboxd_sandbox_remove_finish(self, blocking_wait(&blocking), error);
}

/**
 * sandboxd_sandbox_apply_async:
 * @options: (nullable): the method's options, an a{sv}
 *
 * Merges a reviewed workspace's changes and commits into the project. The option commits brings only the commits, and
 * fast-forwards the user's branch.
 */
void sandboxd_sandbox_apply_async(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable,
                                  GAsyncReadyCallback callback, gpointer user_data) {
    g_return_if_fail(SANDBOXD_IS_SANDBOX(self) && OPTIONS_ARE_VALID(options));
    sandbox_ask(self, "Apply", options, true, g_task_new(self, cancellable, callback, user_data));
}

/**
 * sandboxd_sandbox_apply_finish:
 *
 * Returns: (transfer full): the result, an a{sv}. If it has conflicts, no file was changed.
 */
GVariant *sandboxd_sandbox_apply_finish(SandboxdSandbox *self, GAsyncResult *result, GError **error) {
    g_return_val_if_fail(g_task_is_valid(result, self), NULL);
    return g_task_propagate_pointer(G_TASK(result), error);
}

/**
 * sandboxd_sandbox_apply:
 * @options: (nullable): the method's options, an a{sv}
 *
 * Blocks for sandboxd_sandbox_apply_async().
 *
 * Returns: (transfer full): the result, an a{sv}
 */
GVariant *sandboxd_sandbox_apply(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable, GError **error) {
    g_return_val_if_fail(SANDBOXD_IS_SANDBOX(self) && OPTIONS_ARE_VALID(options), NULL);
    g_auto(Blocking) blocking = blocking_begin();
    sandboxd_sandbox_apply_async(self, options, cancellable, blocking_done, &blocking);
    return sandboxd_sandbox_apply_finish(self, blocking_wait(&blocking), error);
}

/**
 * sandboxd_sandbox_sync_async:
 * @options: (nullable): the method's options, an a{sv}
 *
 * Brings the user's edits and commits into a reviewed workspace.
 */
void sandboxd_sandbox_sync_async(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable,
                                 GAsyncReadyCallback callback, gpointer user_data) {
    g_return_if_fail(SANDBOXD_IS_SANDBOX(self) && OPTIONS_ARE_VALID(options));
    sandbox_ask(self, "Sync", options, true, g_task_new(self, cancellable, callback, user_data));
}

/**
 * sandboxd_sandbox_sync_finish:
 *
 * Returns: (transfer full): the result, an a{sv}. If it has conflicts, no file was changed.
 */
GVariant *sandboxd_sandbox_sync_finish(SandboxdSandbox *self, GAsyncResult *result, GError **error) {
    g_return_val_if_fail(g_task_is_valid(result, self), NULL);
    return g_task_propagate_pointer(G_TASK(result), error);
}

/**
 * sandboxd_sandbox_sync:
 * @options: (nullable): the method's options, an a{sv}
 *
 * Blocks for sandboxd_sandbox_sync_async().
 *
 * Returns: (transfer full): the result, an a{sv}
 */
GVariant *sandboxd_sandbox_sync(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable, GError **error) {
    g_return_val_if_fail(SANDBOXD_IS_SANDBOX(self) && OPTIONS_ARE_VALID(options), NULL);
    g_auto(Blocking) blocking = blocking_begin();
    sandboxd_sandbox_sync_async(self, options, cancellable, blocking_done, &blocking);
    return sandboxd_sandbox_sync_finish(self, blocking_wait(&blocking), error);
}

static void reply_process(GTask *task, const Exchange *exchange) {
    GError *error = NULL;
    SandboxdProcess *process = process_new(g_task_get_source_object(task), exchange, &error);
    if (process)
        g_task_return_pointer(task, process, g_object_unref);
    else
        g_task_return_error(task, error);
}

/**
 * sandboxd_sandbox_exec_async:
 * @argv: (array zero-terminated=1) (element-type filename): the command; empty for the owner's shell
 * @options: (nullable): the method's options, an a{sv}
 *
 * Runs a command, and starts the sandbox first if need be. The option caller-env defaults to this process's own.
 */
void sandboxd_sandbox_exec_async(SandboxdSandbox *self, const char *const *argv, GVariant *options,
                                 GCancellable *cancellable, GAsyncReadyCallback callback, gpointer user_data) {
    g_return_if_fail(SANDBOXD_IS_SANDBOX(self) && argv && OPTIONS_ARE_VALID(options));
    GVariant *arguments = g_variant_new("(^aay@a{sv})", argv, options_with_environment(options));
    request_send(self->client, self->path, "Exec", arguments, "(a{sv})", reply_process,
                 g_task_new(self, cancellable, callback, user_data));
}

/**
 * sandboxd_sandbox_exec_finish:
 *
 * Returns: (transfer full): the running command
 */
SandboxdProcess *sandboxd_sandbox_exec_finish(SandboxdSandbox *self, GAsyncResult *result, GError **error) {
    g_return_val_if_fail(g_task_is_valid(result, self), NULL);
    return g_task_propagate_pointer(G_TASK(result), error);
}

/**
 * sandboxd_sandbox_exec:
 * @argv: (array zero-terminated=1) (element-type filename): the command; empty for the owner's shell
 * @options: (nullable): the method's options, an a{sv}
 *
 * Blocks for sandboxd_sandbox_exec_async().
 *
 * Returns: (transfer full): the running command
 */
SandboxdProcess *sandboxd_sandbox_exec(SandboxdSandbox *self, const char *const *argv, GVariant *options,
                                       GCancellable *cancellable, GError **error) {
    g_return_val_if_fail(SANDBOXD_IS_SANDBOX(self) && argv && OPTIONS_ARE_VALID(options), NULL);
    g_auto(Blocking) blocking = blocking_begin();
    sandboxd_sandbox_exec_async(self, argv, options, cancellable, blocking_done, &blocking);
    return sandboxd_sandbox_exec_finish(self, blocking_wait(&blocking), error);
}
