#include "helpers/init/session/requests.h"

#include "helpers/init/session/client.h"
#include "helpers/init/session/lease.h"

GVariant *session_describe(void) {
    return dict_new("lease-ended", value_flag(lease_has_ended()), "commands", commands_describe(), "last-id",
                    value_number(commands_last_id()), NULL);
}

static Command *command_requested(Wire *request, GError **error) {
    Command *command = command_find(dict_number(request->body, "id"));
    if (!command)
        error_format(error, ERROR_NOT_FOUND, "the command has ended");
    return command;
}

bool session_handle_release(Wire *request, Wire *reply, GError **error) {
    Command *command = command_requested(request, error);
    if (!command)
        return false;
    command_release(command, dict_flag(request->body, "run") ? SPAWN_RUN : SPAWN_DISCARD);
    return true;
}

bool session_handle_acknowledge(Wire *request, Wire *reply, GError **error) {
    Command *command = command_requested(request, error);
    if (!command)
        return false;
    command_acknowledge(command, dict_string(request->body, "notes"));
    return true;
}

bool session_handle_attach(Wire *request, Wire *reply, GError **error) {
    Command *command = command_requested(request, error);
    if (!command)
        return false;
    return client_attach(command, request->body, reply, error);
}

bool session_handle_signal(Wire *request, Wire *reply, GError **error) {
    Command *command = command_requested(request, error);
    if (!command)
        return false;
    spawner->signal(command->id, (int)dict_number(request->body, "signal"));
    return true;
}

bool session_handle_tell(Wire *request, Wire *reply, GError **error) {
    commands_tell(dict_string(request->body, "line"));
    return true;
}

bool session_handle_inspect(Wire *request, Wire *reply, GError **error) {
    guint64 absence = commands_count_clients() > 0 ? 0 : clients_absence();
    guint64 silence = (guint64)(g_get_monotonic_time() - commands_last_output());
    reply->body =
        g_variant_ref_sink(dict_new("absence", value_number(absence), "silence", value_number(silence), NULL));
    return true;
}

bool session_handle_linger(Wire *request, Wire *reply, GError **error) {
    reply->body = g_variant_ref_sink(dict_new("lingering", value_flag(spawner->is_lingering()), NULL));
    return true;
}
