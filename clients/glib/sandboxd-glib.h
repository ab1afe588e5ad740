/* A GIO client for sandboxd. Each call that waits has an _async form with a _finish, and a blocking form. Options are
 * the a{sv} of the bus method, or NULL; org.sandboxd.Sandboxd1(5) lists them. */
#pragma once

#include <gio/gio.h>

G_BEGIN_DECLS

/**
 * SandboxdError:
 * @SANDBOXD_ERROR_FAILED: anything that has no code of its own
 * @SANDBOXD_ERROR_INVALID: an argument or option is wrong
 * @SANDBOXD_ERROR_NOT_FOUND: there is no such thing, or no longer
 * @SANDBOXD_ERROR_CONFLICT: it doesn't fit what exists, or the sandbox's state
 * @SANDBOXD_ERROR_DENIED: polkit or the policy forbids it
 * @SANDBOXD_ERROR_LIMIT: a limit was reached
 * @SANDBOXD_ERROR_BUSY: it is in use, or holds work that would be lost
 * @SANDBOXD_ERROR_UNSUPPORTED: this machine can't do it
 * @SANDBOXD_ERROR_CANCELLED: the daemon's job was cancelled; a #GCancellable gives %G_IO_ERROR_CANCELLED
 */
typedef enum {
    SANDBOXD_ERROR_FAILED,
    SANDBOXD_ERROR_INVALID,
    SANDBOXD_ERROR_NOT_FOUND,
    SANDBOXD_ERROR_CONFLICT,
    SANDBOXD_ERROR_DENIED,
    SANDBOXD_ERROR_LIMIT,
    SANDBOXD_ERROR_BUSY,
    SANDBOXD_ERROR_UNSUPPORTED,
    SANDBOXD_ERROR_CANCELLED,
} SandboxdError;

#define SANDBOXD_ERROR (sandboxd_error_quark())
GQuark sandboxd_error_quark(void);

#define SANDBOXD_TYPE_CLIENT (sandboxd_client_get_type())
G_DECLARE_FINAL_TYPE(SandboxdClient, sandboxd_client, SANDBOXD, CLIENT, GObject)
#define SANDBOXD_TYPE_SANDBOX (sandboxd_sandbox_get_type())
G_DECLARE_FINAL_TYPE(SandboxdSandbox, sandboxd_sandbox, SANDBOXD, SANDBOX, GObject)
#define SANDBOXD_TYPE_PROCESS (sandboxd_process_get_type())
G_DECLARE_FINAL_TYPE(SandboxdProcess, sandboxd_process, SANDBOXD, PROCESS, GObject)

void sandboxd_client_new_async(GCancellable *cancellable, GAsyncReadyCallback callback, gpointer user_data);
SandboxdClient *sandboxd_client_new_finish(GAsyncResult *result, GError **error);
SandboxdClient *sandboxd_client_new(GCancellable *cancellable, GError **error);

void sandboxd_client_create_async(SandboxdClient *self, GVariant *options, GCancellable *cancellable,
                                  GAsyncReadyCallback callback, gpointer user_data);
SandboxdSandbox *sandboxd_client_create_finish(SandboxdClient *self, GAsyncResult *result, GError **error);
SandboxdSandbox *sandboxd_client_create(SandboxdClient *self, GVariant *options, GCancellable *cancellable,
                                        GError **error);

void sandboxd_client_find_async(SandboxdClient *self, const char *name, GCancellable *cancellable,
                                GAsyncReadyCallback callback, gpointer user_data);
SandboxdSandbox *sandboxd_client_find_finish(SandboxdClient *self, GAsyncResult *result, GError **error);
SandboxdSandbox *sandboxd_client_find(SandboxdClient *self, const char *name, GCancellable *cancellable,
                                      GError **error);

void sandboxd_client_list_async(SandboxdClient *self, GVariant *options, GCancellable *cancellable,
                                GAsyncReadyCallback callback, gpointer user_data);
GPtrArray *sandboxd_client_list_finish(SandboxdClient *self, GAsyncResult *result, GError **error);
GPtrArray *sandboxd_client_list(SandboxdClient *self, GVariant *options, GCancellable *cancellable, GError **error);

void sandboxd_client_call_async(SandboxdClient *self, const char *path, const char *method, GVariant *arguments,
                                GCancellable *cancellable, GAsyncReadyCallback callback, gpointer user_data);
GVariant *sandboxd_client_call_finish(SandboxdClient *self, GAsyncResult *result, GUnixFDList **fds, GError **error);
GVariant *sandboxd_client_call(SandboxdClient *self, const char *path, const char *method, GVariant *arguments,
                               GUnixFDList **fds, GCancellable *cancellable, GError **error);

void sandboxd_client_subscribe_async(SandboxdClient *self, const char *const *events, GCancellable *cancellable,
                                     GAsyncReadyCallback callback, gpointer user_data);
gboolean sandboxd_client_subscribe_finish(SandboxdClient *self, GAsyncResult *result, GError **error);
gboolean sandboxd_client_subscribe(SandboxdClient *self, const char *const *events, GCancellable *cancellable,
                                   GError **error);

const char *sandboxd_sandbox_get_name(SandboxdSandbox *self);
const char *sandboxd_sandbox_get_path(SandboxdSandbox *self);
GVariant *sandboxd_sandbox_get_description(SandboxdSandbox *self);

void sandboxd_sandbox_describe_async(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable,
                                     GAsyncReadyCallback callback, gpointer user_data);
GVariant *sandboxd_sandbox_describe_finish(SandboxdSandbox *self, GAsyncResult *result, GError **error);
GVariant *sandboxd_sandbox_describe(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable,
                                    GError **error);

void sandboxd_sandbox_start_async(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable,
                                  GAsyncReadyCallback callback, gpointer user_data);
gboolean sandboxd_sandbox_start_finish(SandboxdSandbox *self, GAsyncResult *result, GError **error);
gboolean sandboxd_sandbox_start(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable, GError **error);

void sandboxd_sandbox_pause_async(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable,
                                  GAsyncReadyCallback callback, gpointer user_data);
gboolean sandboxd_sandbox_pause_finish(SandboxdSandbox *self, GAsyncResult *result, GError **error);
gboolean sandboxd_sandbox_pause(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable, GError **error);

void sandboxd_sandbox_suspend_async(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable,
                                    GAsyncReadyCallback callback, gpointer user_data);
GVariant *sandboxd_sandbox_suspend_finish(SandboxdSandbox *self, GAsyncResult *result, GError **error);
GVariant *sandboxd_sandbox_suspend(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable, GError **error);

void sandboxd_sandbox_stop_async(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable,
                                 GAsyncReadyCallback callback, gpointer user_data);
GVariant *sandboxd_sandbox_stop_finish(SandboxdSandbox *self, GAsyncResult *result, GError **error);
GVariant *sandboxd_sandbox_stop(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable, GError **error);

void sandboxd_sandbox_remove_async(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable,
                                   GAsyncReadyCallback callback, gpointer user_data);
gboolean sandboxd_sandbox_remove_finish(SandboxdSandbox *self, GAsyncResult *result, GError **error);
gboolean sandboxd_sandbox_remove(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable, GError **error);

void sandboxd_sandbox_apply_async(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable,
                                  GAsyncReadyCallback callback, gpointer user_data);
GVariant *sandboxd_sandbox_apply_finish(SandboxdSandbox *self, GAsyncResult *result, GError **error);
GVariant *sandboxd_sandbox_apply(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable, GError **error);

void sandboxd_sandbox_sync_async(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable,
                                 GAsyncReadyCallback callback, gpointer user_data);
GVariant *sandboxd_sandbox_sync_finish(SandboxdSandbox *self, GAsyncResult *result, GError **error);
GVariant *sandboxd_sandbox_sync(SandboxdSandbox *self, GVariant *options, GCancellable *cancellable, GError **error);

void sandboxd_sandbox_exec_async(SandboxdSandbox *self, const char *const *argv, GVariant *options,
                                 GCancellable *cancellable, GAsyncReadyCallback callback, gpointer user_data);
SandboxdProcess *sandboxd_sandbox_exec_finish(SandboxdSandbox *self, GAsyncResult *result, GError **error);
SandboxdProcess *sandboxd_sandbox_exec(SandboxdSandbox *self, const char *const *argv, GVariant *options,
                                       GCancellable *cancellable, GError **error);

const char *sandboxd_process_get_path(SandboxdProcess *self);
GOutputStream *sandboxd_process_get_stdin(SandboxdProcess *self);
GInputStream *sandboxd_process_get_stdout(SandboxdProcess *self);
GInputStream *sandboxd_process_get_stderr(SandboxdProcess *self);
int sandboxd_process_get_exit_status(SandboxdProcess *self);
const char *sandboxd_process_get_exit_reason(SandboxdProcess *self);
gboolean sandboxd_process_send_signal(SandboxdProcess *self, int number, GError **error);
gboolean sandboxd_process_resize(SandboxdProcess *self, guint16 rows, guint16 columns, GError **error);

void sandboxd_process_wait_async(SandboxdProcess *self, GCancellable *cancellable, GAsyncReadyCallback callback,
                                 gpointer user_data);
gboolean sandboxd_process_wait_finish(SandboxdProcess *self, GAsyncResult *result, GError **error);
gboolean sandboxd_process_wait(SandboxdProcess *self, GCancellable *cancellable, GError **error);

void sandboxd_process_communicate_async(SandboxdProcess *self, GBytes *input, GCancellable *cancellable,
                                        GAsyncReadyCallback callback, gpointer user_data);
gboolean sandboxd_process_communicate_finish(SandboxdProcess *self, GAsyncResult *result, GBytes **output,
                                             GBytes **errors, GError **error);
gboolean sandboxd_process_communicate(SandboxdProcess *self, GBytes *input, GBytes **output, GBytes **errors,
                                      GCancellable *cancellable, GError **error);

G_END_DECLS
