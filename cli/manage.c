/* The verbs that change a sandbox's state: stop and rm. */
#include "cli/daemon.h"
#include "cli/print.h"
#include "cli/verbs.h"

static bool named_call(const char *name, const char *method, GVariant *options, GError **error) {
    g_autoptr(GVariant) sandbox = sandbox_find(name, error);
    g_autoptr(GVariant) reply = sandbox ? sandbox_call(sandbox, method, NULL, options, NULL, error) : NULL;
    return reply != NULL;
}

int verb_stop(const Arguments *arguments, GError **error) {
    return named_call(arguments_name(arguments), "Stop", NULL, error) ? EXIT_SUCCESS : STATUS_FAILURE;
}

int verb_rm(const Arguments *arguments, GError **error) {
    g_autoptr(GVariant) options =
        g_variant_ref_sink(dict_new("force", value_flag(arguments_flag(arguments, OPTION_FORCE)), NULL));
    int status = EXIT_SUCCESS;
    if (arguments->names->len == 0)
        error_format(error, ERROR_INVALID, "rm needs a name; `sandboxctl list` shows yours");
    for (const char *const *name = list_strv(arguments->names); *name; name++) {
        g_autoptr(GError) failure = NULL;
        if (!named_call(*name, "Remove", options, &failure)) {
            print_message("%s", failure->message);
            status = STATUS_FAILURE;
        }
    }
    return status;
}
