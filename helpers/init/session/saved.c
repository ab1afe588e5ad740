#include "helpers/init/session/saved.h"

#include "common/base/bytes.h"
#include "common/protocol/layout.h"
#include "helpers/init/session/client.h"

static GVariant *about_in_background(const Command *command) {
    return dict_with(command->about, "detached", value_flag(true), "interactive", value_flag(command->interactive),
                     NULL);
}

static GVariant *command_save(const Command *command) {
    gint64 left = MAX(command->timeout_at - g_get_monotonic_time(), 0);
    return dict_new("id", value_number(command->id), "about", about_in_background(command),                  //
                    "terminal", value_flag(command->has_terminal),                                           //
                    "interactive", value_flag(command->interactive),                                         //
                    "modes", value_blob((Bytes){(const guint8 *)&command->modes, sizeof command->modes}),    //
                    "rows", value_number(command->rows), "columns", value_number(command->columns),          //
                    "stdout", output_save(&command->output[SPAWN_STDOUT]),                                   //
                    "stderr", output_save(&command->output[SPAWN_STDERR]),                                   //
                    "timeout", command->timeout_at == DEADLINE_NEVER ? NULL : value_number((guint64)left),   //
                    "exited", value_flag(command->exited), "killed", value_flag(command->killed),            //
                    "status", value_number((guint64)command->status), "reason", value_text(command->reason), //
                    "acknowledged", value_flag(command->acknowledged), NULL);
}

GVariant *session_save(void) {
    g_autoptr(GPtrArray) saved = dicts_new();
    for (const GList *link = commands_list(); link; link = link->next)
        dicts_add(saved, command_save(link->data));
    return dicts_pack(saved);
}

GVariant *session_describe_saved(void) {
    g_autoptr(GPtrArray) abouts = dicts_new();
    for (const GList *link = commands_list(); link; link = link->next)
        if (!((const Command *)link->data)->acknowledged)
            dicts_add(abouts, about_in_background(link->data));
    return dicts_pack(abouts);
}

static Command *command_from(GVariant *saved) {
    Command *command = g_new(Command, 1);
    Bytes modes = dict_blob(saved, "modes");
    *command = (Command){
        .id = dict_number(saved, "id"),
        .about = dict_child(saved, "about"),
        .has_terminal = dict_flag(saved, "terminal"),
        .interactive = dict_flag(saved, "interactive"),
        .detached = true,
        .persistent = true,
        .rows = (guint16)dict_number(saved, "rows"),
        .columns = (guint16)dict_number(saved, "columns"),
        .redraw_at = DEADLINE_NEVER,
        .clients = g_ptr_array_new_with_free_func((GDestroyNotify)client_free),
        .timeout_at = dict_has(saved, "timeout") ? deadline_in((gint64)dict_number(saved, "timeout")) : DEADLINE_NEVER,
        .settle_at = DEADLINE_NEVER,
        .exited = dict_flag(saved, "exited"),
        .killed = dict_flag(saved, "killed"),
        .status = (int)dict_number(saved, "status"),
        .reason = g_intern_string(dict_string(saved, "reason")),
        .released = true,
        .acknowledged = dict_flag(saved, "acknowledged"),
    };
    if (modes.left == sizeof command->modes)
        memcpy(&command->modes, modes.at, modes.left);
    return command;
}

static bool command_restore(GVariant *saved) {
    Command *command = command_from(saved);
    command_adopt(command);
    for (SpawnStream stream = SPAWN_STDOUT; stream <= SPAWN_STDERR; stream++) {
        g_autoptr(GVariant) output = dict_child(saved, STREAM_NAMES[stream + 1]);
        if (!output_restore(&command->output[stream], command->id, stream, output))
            return false;
    }
    if (command->has_terminal)
        command->output[SPAWN_STDOUT].modes = &command->modes;
    /* It copies or watches files for a client, and is of no use without that. */
    if (g_str_has_prefix(dict_string(command->about, "command"), FILES_INSIDE " "))
        command_end(command, "hangup");
    return true;
}

bool session_restore(GPtrArray *saved, GError **error) {
    for (unsigned i = 0; i < saved->len; i++)
        if (!command_restore(saved->pdata[i]))
            return error_errno(error, "cannot restore a command's output");
    return true;
}

void session_leave(void) {
    for (const GList *link = commands_list(); link; link = link->next) {
        clients_dismiss(link->data, "suspended\n");
        command_acknowledge(link->data, NULL);
    }
}
