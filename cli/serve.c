#include "cli/serve.h"

#define SERVER LIBEXEC_FOLDER "/sandbox-serve"

int verb_serve(const Arguments *arguments, GError **error) {
    static const Option valued[] = {OPTION_PORT, OPTION_TEMPLATE, OPTION_ISOLATION};
    g_autoptr(GPtrArray) argv = list_from(STRV(SERVER));
    for (size_t i = 0; i < G_N_ELEMENTS(valued); i++)
        if (arguments_flag(arguments, valued[i]))
            g_ptr_array_add(argv,
                            g_strconcat(option_name(valued[i]), "=", arguments_value(arguments, valued[i]), NULL));
    if (arguments_flag(arguments, OPTION_PRINT_ENV))
        list_add(argv, option_name(OPTION_PRINT_ENV));
    execv(SERVER, (char *const *)list_strv(argv));
    error_format_errno(error, "cannot run " SERVER);
    return STATUS_FAILURE;
}
