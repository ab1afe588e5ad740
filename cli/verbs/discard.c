/* `sandboxctl discard`: takes a sandbox's changes back. */
#include "cli/verbs/trash.h"
#include "cli/verbs/verbs.h"
#include "common/client/daemon.h"
#include "common/client/print.h"

static void result_tell(GVariant *result, bool purge) {
    g_autoptr(GVariant) entry = dict_child(result, "trash");
    const char *dropped = dict_string(result, "dropped");
    g_autofree char *deed = g_strconcat("discarded ", dropped ? dropped : "no file", NULL);
    if (purge || !dropped)
        print_message("%s", deed);
    else
        trash_tell(deed, entry);
}

int verb_discard(const Arguments *arguments, GError **error) {
    const char *name = arguments_name(arguments);
    bool purge = arguments_flag(arguments, OPTION_PURGE);
    if (!name) {
        error_format(error, ERROR_INVALID, "discard needs a name; `sandboxctl list` shows yours");
        return STATUS_FAILURE;
    }
    g_autoptr(GVariant) sandbox = sandbox_find(name, error);
    if (!sandbox)
        return STATUS_FAILURE;
    GVariant *options = dict_new("paths", value_bytes_list(list_strv(arguments->names) + 1), "directory",
                                 value_directory(), "purge", purge ? value_flag(true) : NULL, NULL);
    g_autoptr(GVariant) result = sandbox_call(sandbox, "Discard", NULL, options, NULL, error);
    if (!result)
        return STATUS_FAILURE;
    if (arguments_flag(arguments, OPTION_JSON))
        print_json(result);
    else
        result_tell(result, purge);
    return EXIT_SUCCESS;
}
