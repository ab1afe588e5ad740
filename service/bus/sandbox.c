/* org.sandboxd.Sandbox1 */
#include "service/bus/gate.h"
#include "service/lifecycle.h"
#include "service/process.h"

static GVariant *nothing_if(bool done) {
    return done ? g_variant_new("()") : NULL;
}

static GVariant *handle_describe(Call *call, GError **error) {
    return g_variant_new("(@a{sv})", sandbox_describe(call->sandbox));
}

static GVariant *handle_start(Call *call, GError **error) {
    return nothing_if(sandbox_start(call->sandbox, &call->caller, error));
}

static GVariant *handle_stop(Call *call, GError **error) {
    return nothing_if(sandbox_stop(call->sandbox, &call->caller, error));
}

static GVariant *handle_remove(Call *call, GError **error) {
    return nothing_if(sandbox_remove(call->sandbox, &call->caller, dict_flag(call->options, "force"), error));
}

static GVariant *handle_exec(Call *call, GError **error) {
    g_autofree const char **argv = g_variant_get_bytestring_array(call->first, NULL);
    GVariant *process = process_exec(call->sandbox, &call->caller, argv, call->options, &call->fds, error);
    return process ? g_variant_new("(@a{sv})", process) : NULL;
}

const Method sandbox_methods[] = {
    {"Describe", "a{sv}", "a{sv}", "options\0description\0", ACCESS_OWNER, false, NO_KEYS, handle_describe},
    {"Start", "a{sv}", "", "options\0", ACCESS_OWNER, true, NO_KEYS, handle_start},
    {"Stop", "a{sv}", "", "options\0", ACCESS_OWNER, true, NO_KEYS, handle_stop},
    {"Remove", "a{sv}", "", "options\0", ACCESS_OWNER, true, KEYS({"force", "b"}), handle_remove},
    {"Exec", "aaya{sv}", "a{sv}", "argv\0options\0process\0", ACCESS_OWNER, true,
     KEYS({"cwd", "ay"}, {"directory", "ay"}, {"env", "aay"}, {"caller-env", "aay"}, {"umask", "t"}, {"timeout", "t"},
          {"terminal", "as"}, {"rows", "t"}, {"columns", "t"}),
     handle_exec},
    {0},
};
