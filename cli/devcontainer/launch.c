#include "cli/devcontainer/launch.h"

#include "cli/agent/host.h"
#include "cli/create.h"
#include "cli/devcontainer/install.h"
#include "cli/devcontainer/plan.h"
#include "cli/image/scratch.h"
#include "cli/image/store.h"
#include "common/base/ini.h"
#include "common/base/path.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "common/protocol/layout.h"

#include <linux/openat2.h>
#include <sys/stat.h>

static char *features_extend(const Builder *builder, const char *id, void *data, GError **error) {
    const Plan *plan = data;
    g_auto(Draft) draft;
    g_auto(Container) container = {0};
    if (!plan_reopen(plan, &draft, &container, error))
        return NULL;
    return features_build(&container, plan->features, builder, id, error);
}

/* The builder copies its workspace, so the usual small context stands in for the project. No other may: what is hidden
 * depends on a file's path from the top. */
static bool context_suffices(const Plan *plan, const Arguments *arguments) {
    g_autofree char *usual = g_build_filename(plan->project, ".devcontainer", NULL);
    g_autofree char *own = g_build_filename(plan->project, PROJECT_FILE, NULL);
    for (unsigned i = 0; i < plan->features->len; i++) {
        const Feature *feature = plan->features->pdata[i];
        if (feature->is_local && !path_within(feature->source, plan->recipe.context))
            return false;
    }
    return str_equal(plan->recipe.context, usual) && access(own, F_OK) < 0 && !arguments_flag(arguments, OPTION_HIDE);
}

static GVariant *image_provide(Plan *plan, const Arguments *arguments, const char *name, GError **error) {
    Recipe *recipe = &plan->recipe;
    if (!plan->container.is_built)
        return store_obtain(plan->container.image, error);
    if (!context_suffices(plan, arguments)) {
        g_free(recipe->workspace);
        recipe->workspace = g_strdup(plan->project);
    }
    for (const char *const *rule = arguments_values(arguments, OPTION_ALLOW); rule && *rule; rule++)
        list_add_unique(plan->build_rules, *rule);
    recipe->name = g_strdup(name ? name : plan->container.name);
    recipe->rules =
        g_variant_ref_sink(dict_new("allow", value_texts(list_strv(plan->build_rules)),                //
                                    "deny", value_texts(arguments_values(arguments, OPTION_DENY)),     //
                                    "network", value_text(arguments_value(arguments, OPTION_NETWORK)), //
                                    "hide", value_bytes_list(arguments_values(arguments, OPTION_HIDE)), NULL));
    recipe->no_cache = arguments_flag(arguments, OPTION_NO_CACHE);
    recipe->extend = plan->features->len > 0 ? features_extend : NULL;
    recipe->data = plan;
    return image_build(recipe, error);
}

GVariant *devcontainer_build(const Arguments *arguments, const char *name, GError **error) {
    g_auto(Plan) plan = {0};
    if (!plan_read(&plan, arguments, error))
        return NULL;
    if (!plan.container.is_built) {
        error_format(error, ERROR_INVALID,
                     "%s has no image for sandboxd to build: use `sandboxctl start --devcontainer`", plan.path);
        return NULL;
    }
    return plan_agree(&plan, arguments, false, error) ? image_provide(&plan, arguments, name, error) : NULL;
}

/* A volume in the workspace needs a folder there. No link leads us out of the project. */
static bool mount_point_make(const char *project, const char *path, GError **error) {
    g_auto(GStrv) names = g_strsplit(path + strlen(project) + 1, "/", -1);
    auto_fd int folder = open(project, O_PATH | O_CLOEXEC);
    for (char **name = names; *name && folder >= 0; name++) {
        auto_fd int parent = folder;
        (void)mkdirat(parent, *name, 0777);
        folder = file_open(parent, *name, O_PATH | O_DIRECTORY, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
    }
    if (folder < 0)
        return error_errno(error, "a volume needs a folder at %s", path);
    return true;
}

static bool volumes_provide(const Container *container, GError **error) {
    const char *project = container->draft->project;
    for (const char *const *volume = list_strv(container->volumes); *volume; volume += 2)
        if (!volume_ensure(volume[0], error) ||
            (path_within(volume[1], project) && !mount_point_make(project, volume[1], error)))
            return false;
    return true;
}

static char *template_path(const Plan *plan) {
    g_autofree char *rest = g_strconcat("sandboxd/templates/", plan->container.name, ".conf", NULL);
    return host_settings_path(rest);
}

/* Since when the template has been made from the present files, in Unix seconds; 0 if it wasn't. */
static guint64 template_since(const Plan *plan) {
    g_autofree char *path = template_path(plan);
    g_autoptr(GString) text = file_read(AT_FDCWD, path, INI_LIMIT);
    g_autofree char *mark = g_strconcat(plan->digest, " since ", NULL);
    const char *found = text ? strstr(text->str, mark) : NULL;
    return found ? g_ascii_strtoull(found + strlen(mark), NULL, 10) : 0;
}

static bool template_write(const Plan *plan, const Draft *draft, GError **error) {
    guint64 since = template_since(plan);
    g_autofree char *path = template_path(plan);
    g_autofree char *folder = g_path_get_dirname(path);
    g_autoptr(GString) text = draft_format(draft, "devcontainer.json", error);
    if (!text)
        return false;
    g_string_append_printf(
        text, "# `sandboxctl start --devcontainer` replaces this file. Its source: %s since %" G_GUINT64_FORMAT "\n",
        plan->digest, since ? since : (guint64)(g_get_real_time() / SECONDS));
    if (g_mkdir_with_parents(folder, 0700) < 0)
        return error_errno(error, "cannot make %s", folder);
    return g_file_set_contents(path, text->str, (gssize)text->len, error);
}

/* Those that the user has agreed to, with an image or by name. */
static GPtrArray *apt_hosts_agreed(const Plan *plan) {
    g_autoptr(GPtrArray) bases = plan_list_bases(plan);
    GPtrArray *agreed = list_from(list_strv(plan->build_rules));
    for (const char *const *reference = list_strv(bases); *reference; reference++) {
        g_autoptr(GVariant) base = store_find(*reference);
        g_auto(GStrv) hosts = dict_strings(base, "apt");
        g_ptr_array_extend_and_steal(agreed, list_from((const char *const *)hosts));
    }
    return agreed;
}

static void additions_tell(const Plan *plan, const Container *container) {
    g_auto(GStrv) scripts = g_strsplit(container->scripts->str, "\n", -1);
    for (char **line = scripts; *line; line++)
        if (!strstr(plan->container.scripts->str, *line))
            print_message("the image's label or a feature adds a command: %.200s", *line);
    for (const char *const *note = list_strv(container->draft->notes); *note; note++)
        if (!list_has(plan->draft.notes, *note))
            print_message("%s", *note);
}

/* The image and the features can add commands, variables and volumes, which stay inside the sandbox. A port doesn't,
 * and neither does a host that the build has put into apt's sources. image may be NULL. */
static bool additions_agree(Plan *plan, const Draft *draft, GVariant *image, GError **error) {
    g_autoptr(GPtrArray) lines = list_new();
    g_autoptr(GPtrArray) agreed = list_has(plan->rules, "@apt") ? apt_hosts_agreed(plan) : NULL;
    g_auto(GStrv) hosts = dict_strings(image, "apt");
    for (const char *const *line = list_strv(draft->lines); *line; line++)
        if (g_str_has_prefix(*line, "Publish=") && !list_has(plan->draft.lines, *line))
            g_ptr_array_add(lines, g_strconcat("publish port ", *line + strlen("Publish="), NULL));
    for (char **host = hosts; agreed && *host; host++)
        if (!list_has(agreed, *host))
            g_ptr_array_add(lines, g_strconcat("let the sandbox reach ", *host, ", as part of @apt", NULL));
    return consent_ask(&plan->consent, "For the image, sandboxctl will also", lines, NULL, error);
}

static bool template_provide(Plan *plan, const Arguments *arguments, GError **error) {
    g_auto(Draft) draft;
    g_auto(Container) container = {0};
    if (!plan_reopen(plan, &draft, &container, error))
        return false;
    g_autofree char *kept = g_build_filename(g_get_user_data_dir(), "sandboxd", "features", container.id, NULL);
    g_autoptr(GVariant) image = container.compose_files ? NULL : image_provide(plan, arguments, NULL, error);
    if (container.compose_files ? !features_add_to_template(&container, plan->features, kept, error) : !image)
        return false;
    if (image)
        container_learn_image(&container, image);
    if (!container_translate(&container, dict_string(image, "name"), error))
        return error_prefix(error, "%s: ", plan->path);
    for (const char *const *rule = list_strv(plan->rules); *rule; rule++)
        draft_set(&draft, "Allow", *rule);
    additions_tell(plan, &container);
    if (!additions_agree(plan, &draft, image, error) || !volumes_provide(&container, error))
        return false;
    return template_write(plan, &draft, error);
}

static bool resumed_check(const Plan *plan, GVariant *resumed, GError **error) {
    const char *name = dict_string(resumed, "name");
    guint64 since = template_since(plan);
    if (!str_equal(dict_string(resumed, "template"), plan->container.name))
        return error_set(error, ERROR_CONFLICT,
                         "the sandbox '%s' was not made from this dev container: give a new one a name, as in "
                         "`sandboxctl start %s-dev --devcontainer`",
                         name, name);
    if (since == 0 || since > dict_number(resumed, "created"))
        print_message("the dev container has changed since '%s' was made. To rebuild it, run `sandboxctl stop %s` and "
                      "`sandboxctl rm %s`, and then this command: the project and the volumes stay, and the home goes "
                      "to the trash",
                      name, name, name);
    return true;
}

GVariant *devcontainer_start(const Arguments *arguments, GError **error) {
    g_auto(Plan) plan = {0};
    if (arguments_flag(arguments, OPTION_TEMPLATE) || arguments_flag(arguments, OPTION_IMAGE)) {
        error_format(error, ERROR_INVALID,
                     "--devcontainer chooses the image and the template: leave --image and --template out");
        return NULL;
    }
    if (!plan_read(&plan, arguments, error))
        return NULL;
    g_autoptr(GVariant) resumed = host_find_resumed(arguments_name(arguments), plan.project);
    bool ready = resumed ? resumed_check(&plan, resumed, error)
                         : plan_agree(&plan, arguments, true, error) && template_provide(&plan, arguments, error);
    scratch_remove();
    if (!ready)
        return NULL;
    g_autoptr(GVariant) given = g_variant_ref_sink(creation_options(arguments, false));
    GVariant *options =
        dict_with(given, "template", value_text(plan.container.name), "workspace", value_bytes(plan.project), NULL);
    return sandbox_create(arguments, options, NULL, error);
}

char **devcontainer_shell(GVariant *sandbox) {
    static char *command[] = {"/bin/sh", "-c",
                              "[ -z \"$DEVCONTAINER_SERVICE\" ] || exec devcontainer exec; exec \"$SHELL\" -l", NULL};
    const char *template = dict_string(sandbox, "template");
    return dict_flag(sandbox, "containers") && template && g_str_has_prefix(template, "devcontainer-") ? command : NULL;
}
