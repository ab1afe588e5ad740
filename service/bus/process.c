/* org.sandboxd.Process1 */
#include "service/lifecycle/process.h"
#include "service/bus/gate.h"

#include <signal.h>

static GVariant *process_called(const Call *call, GError **error) {
    g_autoptr(GPtrArray) processes = processes_describe(call->sandbox);
    for (unsigned i = 0; i < processes->len; i++)
        if (dict_number(processes->pdata[i], "id") == call->number)
            return g_variant_ref(processes->pdata[i]);
    error_format(error, ERROR_NOT_FOUND,
                 "'%s' has no command %" G_GUINT64_FORMAT "; `sandboxctl ps %s` lists those it has",
                 call->sandbox->name, call->number, call->sandbox->name);
    return NULL;
}

static GVariant *handle_describe(Call *call, GError **error) {
    g_autoptr(GVariant) process = process_called(call, error);
    return process ? g_variant_new("(@a{sv})", process) : NULL;
}

static GVariant *handle_attach(Call *call, GError **error) {
    g_autoptr(GVariant) process = process_called(call, error);
    GVariant *streams =
        process ? process_attach(call->sandbox, &call->caller, call->number, call->options, &call->fds, error) : NULL;
    return streams ? g_variant_new("(@a{sv})", streams) : NULL;
}

static GVariant *handle_kill(Call *call, GError **error) {
    g_autoptr(GVariant) process = process_called(call, error);
    guint64 signal = dict_has(call->options, "signal") ? dict_number(call->options, "signal") : SIGTERM;
    return reply_if(process && process_kill(call->sandbox, &call->caller, call->number, signal, error));
}

const Method process_methods[] = {
    {"Describe", "a{sv}", "a{sv}", "options\0description\0", ACCESS_OWNER, false, NO_KEYS, handle_describe},
    {"Attach", "a{sv}", "a{sv}", "options\0streams\0", ACCESS_OWNER, false,
     KEYS({"input", "b"}, {"output", "b"}, {"follow", "b"}), handle_attach},
    {"Kill", "a{sv}", "", "options\0", ACCESS_OWNER, true, KEYS({"signal", "t"}), handle_kill},
    {0},
};
