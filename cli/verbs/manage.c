/* The verbs that change a sandbox or a volume. An error in any of them makes the status STATUS_FAILURE. */
#include "cli/exec.h"
#include "cli/job.h"
#include "cli/verbs/trash.h"
#include "cli/verbs/verbs.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"

static void activation_tell(GVariant *sandbox, GVariant *stopped) {
    g_autoptr(GPtrArray) ports = dict_children(stopped, "ports");
    for (unsigned i = 0; i < ports->len; i++)
        if (dict_has(ports->pdata[i], "host-port"))
            print_message("a connection to localhost:%u starts it again; `sandboxctl unpublish %s %u` frees that port",
                          (unsigned)dict_number(ports->pdata[i], "host-port"), dict_string(sandbox, "name"),
                          (unsigned)dict_number(ports->pdata[i], "port"));
}

/* Sinks first and options. */
static int named_call(const char *name, const char *method, GVariant *first, GVariant *options, GError **error) {
    g_autoptr(GVariant) held_first = first ? g_variant_ref_sink(first) : NULL;
    g_autoptr(GVariant) held = options ? g_variant_ref_sink(options) : NULL;
    g_autoptr(GVariant) sandbox = sandbox_find(name, error);
    bool ready = sandbox && (!str_equal(method, "Start") || job_restore(sandbox, error));
    g_autoptr(GVariant) reply = ready ? sandbox_call(sandbox, method, held_first, held, NULL, error) : NULL;
    if (reply && str_equal(method, "Stop")) {
        print_risky(reply);
        activation_tell(sandbox, reply);
    }
    if (reply && str_equal(method, "Suspend"))
        print_notices(reply);
    return reply ? EXIT_SUCCESS : STATUS_FAILURE;
}

int verb_stop(const Arguments *arguments, GError **error) {
    return named_call(arguments_name(arguments), "Stop", NULL, NULL, error);
}

int verb_pause(const Arguments *arguments, GError **error) {
    return named_call(arguments_name(arguments), "Pause", NULL, NULL, error);
}

int verb_suspend(const Arguments *arguments, GError **error) {
    return named_call(arguments_name(arguments), "Suspend", NULL, NULL, error);
}

int verb_resume(const Arguments *arguments, GError **error) {
    return named_call(arguments_name(arguments), "Start", NULL, NULL, error);
}

int verb_archive(const Arguments *arguments, GError **error) {
    g_autoptr(GVariant) sandbox = sandbox_find(arguments_name(arguments), error);
    return sandbox && job_run(sandbox, "Archive", error) ? EXIT_SUCCESS : STATUS_FAILURE;
}

/* Without a name, only this very folder's sandbox is meant. Any other would be a guess, and would bring its secrets to
 * a project that it wasn't made for. */
static GVariant *mover_find(const char *name, const char *target, GError **error) {
    if (name)
        return sandbox_find(name, error);
    g_autofree char *here = getcwd(NULL, 0);
    g_autoptr(GVariant) own = sandbox_find(NULL, NULL);
    if (own && str_equal(dict_string(own, "workspace"), here))
        return g_steal_pointer(&own);
    g_autoptr(GPtrArray) strays = strays_find();
    g_autofree char *names = g_strjoinv(", ", (char **)list_strv(strays));
    g_autofree char *command =
        text_command(STRV("sandboxctl", "set", strays->len == 1 ? names : "NAME", "--workspace", target));
    error_format(error, ERROR_NOT_FOUND, "name the sandbox that should follow, as in `%s`; %s%s", command,
                 strays->len > 0 ? "the workspace is gone for: " : "`sandboxctl list` shows yours", names);
    return NULL;
}

/* The floating options of Set, with only those that were given. */
static GVariant *changes_given(const Arguments *arguments) {
    g_auto(GVariantDict) changes = G_VARIANT_DICT_INIT(NULL);
    for (const Option *list = TAKES(OPTION_HIDE, OPTION_DEVICE, OPTION_VOLUME, OPTION_UNSET); *list != OPTION_HELP;
         list++)
        if (arguments_flag(arguments, *list))
            g_variant_dict_insert_value(&changes, option_name(*list) + strlen("--"),
                                        value_bytes_list(arguments_values(arguments, *list)));
    for (const Option *flag = TAKES(OPTION_NESTED, OPTION_GPU, OPTION_32_BIT, OPTION_UNSAFE_PATHS);
         *flag != OPTION_HELP; flag++)
        if (arguments_flag(arguments, *flag))
            g_variant_dict_insert_value(&changes, option_name(*flag) + strlen("--"), value_flag(true));
    if (arguments_flag(arguments, OPTION_LABEL))
        g_variant_dict_insert_value(&changes, "label", value_texts(arguments_values(arguments, OPTION_LABEL)));
    if (arguments_flag(arguments, OPTION_ENV))
        g_variant_dict_insert_value(&changes, "env", env_collect(arguments));
    if (arguments_flag(arguments, OPTION_DEVICE))
        g_variant_dict_insert_value(&changes, "directory", value_directory());
    if (arguments_flag(arguments, OPTION_TEMPLATE))
        g_variant_dict_insert_value(&changes, "template", value_text(arguments_value(arguments, OPTION_TEMPLATE)));
    return arguments_add_settings(arguments, g_variant_dict_end(&changes));
}

static int workspace_set(const Arguments *arguments, GError **error) {
    const char *target = arguments_value(arguments, OPTION_WORKSPACE);
    g_autoptr(GVariant) sandbox = mover_find(arguments_name(arguments), target, error);
    if (!sandbox)
        return STATUS_FAILURE;
    g_autoptr(GVariant) changes = g_variant_ref_sink(changes_given(arguments));
    GVariant *options = dict_with(changes, "workspace", value_bytes(target), "directory", value_directory(),
                                  "caller-env", value_environment(), NULL);
    g_autoptr(GVariant) reply = sandbox_set(sandbox, options, error);
    return reply ? EXIT_SUCCESS : STATUS_FAILURE;
}

int verb_set(const Arguments *arguments, GError **error) {
    if (arguments_flag(arguments, OPTION_WORKSPACE))
        return workspace_set(arguments, error);
    g_autoptr(GVariant) options = g_variant_ref_sink(changes_given(arguments));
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

/* The risky changes that a stop would name, as its reply has them; NULL if there is nothing to ask. Remove itself
 * has no result. A stop must not end the commands that would make Remove refuse. */
static GVariant *risky_ask(GVariant *sandbox, bool force) {
    const char *state = dict_string(sandbox, "state");
    bool up = str_equal(state, "running") || str_equal(state, "paused");
    if (!str_equal(dict_string(sandbox, "workspace-mode"), "direct") || dict_has(sandbox, "operation"))
        return NULL;
    bool keeps_processes = dict_flag(sandbox, "ephemeral") || str_equal(state, "suspended");
    if (!keeps_processes && (force || str_equal(state, "stopped") || str_equal(state, "archived")))
        return str_equal(state, "damaged") ? NULL : sandbox_call(sandbox, "Stop", NULL, NULL, NULL, NULL);
    g_autoptr(GVariant) diff = up ? sandbox_call(sandbox, "Diff", NULL, NULL, NULL, NULL) : NULL;
    g_autoptr(GPtrArray) files = dict_children(diff, "files");
    for (unsigned i = files->len; i-- > 0;)
        if (!dict_flag(files->pdata[i], "risky"))
            g_ptr_array_remove_index(files, i);
    return g_variant_ref_sink(dict_new("risky", dicts_pack(files), NULL));
}

static void removal_tell(GVariant *sandbox) {
    g_autoptr(GVariant) entry = trash_entry_of(sandbox);
    const char *holds = dict_string(entry, "holds");
    g_autofree char *deed =
        g_strdup_printf("removed '%s' with %s", dict_string(sandbox, "name"), holds ? holds : "its files");
    /* Most throwaways skip the trash. */
    if (entry || !dict_flag(sandbox, "ephemeral"))
        trash_tell(deed, entry);
}

static bool named_remove(const char *name, bool force, bool purge, GError **error) {
    g_autoptr(GVariant) sandbox = sandbox_find(name, error);
    if (!sandbox)
        return false;
    g_autoptr(GVariant) risky = risky_ask(sandbox, force);
    print_risky(risky);
    GVariant *options = dict_new("force", value_flag(force), "purge", purge ? value_flag(true) : NULL, NULL);
    g_autoptr(GVariant) reply = sandbox_call(sandbox, "Remove", NULL, options, NULL, error);
    if (reply && !purge)
        removal_tell(sandbox);
    return reply != NULL;
}

int verb_rm(const Arguments *arguments, GError **error) {
    int status = EXIT_SUCCESS;
    if (arguments->names->len == 0)
        error_format(error, ERROR_INVALID, "rm needs a name; `sandboxctl list` shows yours");
    for (const char *const *name = list_strv(arguments->names); *name; name++) {
        g_autoptr(GError) failure = NULL;
        if (named_remove(*name, arguments_flag(arguments, OPTION_FORCE), arguments_flag(arguments, OPTION_PURGE),
                         &failure))
            continue;
        print_message("%s", failure->message);
        status = STATUS_FAILURE;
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
