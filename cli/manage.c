/* The verbs that change a sandbox or a volume. An error in any of them makes the status STATUS_FAILURE. */
#include "cli/daemon.h"
#include "cli/job.h"
#include "cli/print.h"
#include "cli/verbs.h"

/* Sinks first and options. */
static int named_call(const char *name, const char *method, GVariant *first, GVariant *options, GError **error) {
    g_autoptr(GVariant) held_first = first ? g_variant_ref_sink(first) : NULL;
    g_autoptr(GVariant) held = options ? g_variant_ref_sink(options) : NULL;
    g_autoptr(GVariant) sandbox = sandbox_find(name, error);
    bool ready = sandbox && (!str_equal(method, "Start") || job_restore(sandbox, error));
    g_autoptr(GVariant) reply = ready ? sandbox_call(sandbox, method, held_first, held, NULL, error) : NULL;
    if (reply && str_equal(method, "Stop"))
        print_risky(reply);
    return reply ? EXIT_SUCCESS : STATUS_FAILURE;
}

int verb_stop(const Arguments *arguments, GError **error) {
    return named_call(arguments_name(arguments), "Stop", NULL, NULL, error);
}

int verb_pause(const Arguments *arguments, GError **error) {
    return named_call(arguments_name(arguments), "Pause", NULL, NULL, error);
}

int verb_resume(const Arguments *arguments, GError **error) {
    return named_call(arguments_name(arguments), "Start", NULL, NULL, error);
}

int verb_archive(const Arguments *arguments, GError **error) {
    g_autoptr(GVariant) sandbox = sandbox_find(arguments_name(arguments), error);
    return sandbox && job_run(sandbox, "Archive", error) ? EXIT_SUCCESS : STATUS_FAILURE;
}

int verb_set(const Arguments *arguments, GError **error) {
    g_autoptr(GVariant) options = g_variant_ref_sink(arguments_add_settings(arguments, dict_new(NULL)));
    bool any =
        g_variant_n_children(options) > 0 ||
        error_set(error, ERROR_INVALID, "set needs something to change; `sandboxctl set --help` lists the options");
    g_autoptr(GVariant) sandbox = any ? sandbox_find(arguments_name(arguments), error) : NULL;
    g_autoptr(GVariant) reply = sandbox ? sandbox_set(sandbox, options, error) : NULL;
    if (arguments_flag(arguments, OPTION_PUBLISH))
        print_published(reply);
    return EXIT_SUCCESS;
}

int verb_mount(const Arguments *arguments, GError **error) {
    const char *name = NULL;
    const char *path = NULL;
    if (!arguments_name_and(arguments, "a path", &name, &path, error))
        return STATUS_FAILURE;
    GVariant *options = dict_new("directory", value_directory(), "read-only",
                                 value_flag(arguments_flag(arguments, OPTION_MOUNT_READ_ONLY)), "allow-unsafe-paths",
                                 value_flag(arguments_flag(arguments, OPTION_UNSAFE_PATHS)), NULL);
    return named_call(name, "Mount", value_bytes(path), options, error);
}

int verb_unmount(const Arguments *arguments, GError **error) {
    const char *name = NULL;
    const char *path = NULL;
    if (!arguments_name_and(arguments, "a path", &name, &path, error))
        return STATUS_FAILURE;
    return named_call(name, "Unmount", value_bytes(path), dict_new("directory", value_directory(), NULL), error);
}

int verb_rm(const Arguments *arguments, GError **error) {
    int status = EXIT_SUCCESS;
    if (arguments->names->len == 0)
        error_format(error, ERROR_INVALID, "rm needs a name; `sandboxctl list` shows yours");
    for (const char *const *name = list_strv(arguments->names); *name; name++) {
        g_autoptr(GError) failure = NULL;
        status |= named_call(*name, "Remove", NULL,
                             dict_new("force", value_flag(arguments_flag(arguments, OPTION_FORCE)), NULL), &failure);
        if (failure)
            print_message("%s", failure->message);
    }
    return status;
}

int verb_volume(const Arguments *arguments, GError **error) {
    const char *action = arguments_name(arguments);
    const char *method = str_equal(action, "create") ? "CreateVolume" : str_equal(action, "rm") ? "RemoveVolume" : NULL;
    if (str_equal(action, "list") && arguments->names->len == 1) {
        g_autoptr(GVariant) list = manager_call("ListVolumes", NULL, NULL, NULL, error);
        print_list(list, arguments_flag(arguments, OPTION_JSON), STRV("name", "sandboxes"));
        return EXIT_SUCCESS;
    }
    if (!method || arguments->names->len < 2)
        error_format(error, ERROR_INVALID,
                     "the usage is `sandboxctl volume create VOLUME`, `volume list` or `volume rm VOLUME...`");
    for (unsigned i = 1; !*error && i < arguments->names->len; i++) {
        g_autoptr(GVariant) reply = manager_call(method, value_text(arguments->names->pdata[i]), NULL, NULL, error);
    }
    return EXIT_SUCCESS;
}
