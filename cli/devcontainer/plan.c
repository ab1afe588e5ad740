#include "cli/devcontainer/plan.h"

#include "cli/agent/host.h"
#include "cli/devcontainer/needs.h"
#include "cli/image/dockerfile.h"
#include "cli/image/scratch.h"
#include "common/base/path.h"
#include "common/base/text.h"

/* In the order of the specification. */
static char *file_find(const char *project, GError **error) {
    for (const char *const *name = STRV(".devcontainer/devcontainer.json", ".devcontainer.json"); *name; name++) {
        g_autofree char *path = g_build_filename(project, *name, NULL);
        if (access(path, F_OK) == 0)
            return g_steal_pointer(&path);
    }
    g_autofree char *folder = g_build_filename(project, ".devcontainer", NULL);
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    g_autoptr(GPtrArray) found = list_new();
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, name, "devcontainer.json", NULL);
        if (access(path, F_OK) == 0)
            list_add(found, path);
    }
    list_sort(found);
    if (found->len == 1)
        return g_strdup(found->pdata[0]);
    if (found->len == 0)
        error_format(error, ERROR_NOT_FOUND,
                     "%s has no .devcontainer/devcontainer.json: give the file's path after --devcontainer", project);
    else
        error_format(error, ERROR_INVALID, "the project has %u dev containers: choose one, as in --devcontainer %s",
                     found->len, list_strv(found)[0]);
    return NULL;
}

static bool file_choose(Plan *plan, const Arguments *arguments, GError **error) {
    const char *given = arguments_value(arguments, OPTION_DEVCONTAINER);
    bool is_free = *given && !arguments_flag(arguments, OPTION_WORKSPACE);
    plan->project = is_free ? container_find_project(given) : NULL;
    if (!plan->project && !(plan->project = host_workspace(arguments)))
        return error_set(error, ERROR_NOT_FOUND, "the workspace does not exist: give a folder that does");
    scratch_distrust(plan->project);
    if (*given) {
        plan->path = g_build_filename(given, g_file_test(given, G_FILE_TEST_IS_DIR) ? "devcontainer.json" : NULL, NULL);
        return true;
    }
    if (!(plan->path = file_find(plan->project, error)))
        return false;
    /* We read it with the user's rights, and a sandbox may have made a link. */
    g_autofree char *real = realpath(plan->path, NULL);
    if (real && !path_within(real, plan->project))
        return error_set(error, ERROR_DENIED,
                         "%s leads out of the project: to use it, give its path after --devcontainer", plan->path);
    return true;
}

bool plan_reopen(const Plan *plan, Draft *draft, Container *container, GError **error) {
    *draft = draft_new(plan->path);
    g_free(draft->project);
    draft->project = g_strdup(plan->project);
    bool opened = container_open(container, draft, plan->root, error);
    container->always_links = true;
    return opened;
}

static bool recipe_settle(Plan *plan, GError **error) {
    const Container *container = &plan->container;
    Recipe *recipe = &plan->recipe;
    recipe->build_args = g_ptr_array_ref(container->build_args);
    recipe->target = g_strdup(container->target);
    if (container->dockerfile)
        return recipe_read(recipe, container->context, container->dockerfile, error);
    recipe->context = g_strdup(path_within(container->folder, plan->project) ? container->folder : plan->project);
    recipe->workspace = g_strdup(recipe->context);
    recipe->dockerfile = g_strconcat("FROM ", container->image, "\n", NULL);
    recipe->ignored = g_strdup("");
    return true;
}

bool plan_read(Plan *plan, const Arguments *arguments, GError **error) {
    if (!file_choose(plan, arguments, error) || !(plan->root = document_read(plan->path, error)))
        return false;
    Container *container = &plan->container;
    if (!plan_reopen(plan, &plan->draft, container, error) || !container_translate(container, container->name, error))
        return error_prefix(error, "%s: ", plan->path);
    if (container->is_built && !recipe_settle(plan, error))
        return false;
    g_autofree char *both = g_strconcat(json_object_to_json_string(plan->root), plan->recipe.dockerfile, NULL);
    plan->digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, both, -1);
    return true;
}

static void rules_guess(Plan *plan) {
    g_clear_pointer(&plan->rules, g_ptr_array_unref);
    g_clear_pointer(&plan->build_rules, g_ptr_array_unref);
    plan->rules = needs_of_commands(&plan->container);
    plan->build_rules = list_new();
    if (plan->recipe.dockerfile)
        needs_add_script(plan->build_rules, plan->recipe.dockerfile);
    for (unsigned i = 0; i < plan->features->len; i++) {
        const Feature *feature = plan->features->pdata[i];
        if (feature->scripts)
            needs_add_script(plan->container.compose_files ? plan->rules : plan->build_rules, feature->scripts->str);
    }
    /* It stands for the hosts of the sandbox's own image, and with Compose there is none. */
    for (unsigned i = plan->rules->len; plan->container.compose_files && i > 0; i--)
        if (str_equal(plan->rules->pdata[i - 1], "@apt"))
            g_ptr_array_remove_index(plan->rules, i - 1);
    list_sort(plan->rules);
    list_sort(plan->build_rules);
}

static void line_add(GPtrArray *lines, const char *label, const char *text) {
    g_autofree char *line = g_strdup_printf("%-22s%s", label, text);
    if (*text)
        list_add_unique(lines, line);
}

static void rules_describe(GPtrArray *lines, const char *label, GPtrArray *rules) {
    g_autofree char *names = g_strjoinv(" ", (char **)list_strv(rules));
    g_autofree char *text =
        g_strconcat(names, list_has(rules, "@apt") ? " (the image says which hosts @apt means)" : NULL, NULL);
    line_add(lines, label, text);
}

static const char *path_shorten(const Plan *plan, const char *path) {
    return path + strlen(plan->project) + strspn(path + strlen(plan->project), "/");
}

GPtrArray *plan_list_bases(const Plan *plan) {
    const Recipe *recipe = &plan->recipe;
    GPtrArray *references = list_from(STRV(plan->container.image));
    g_autoptr(GPtrArray) bases =
        plan->container.dockerfile
            ? dockerfile_list_bases(recipe->dockerfile, list_strv(recipe->build_args), recipe->target)
            : NULL;
    for (unsigned i = 0; bases && i < bases->len; i++)
        list_add(references, dict_string(bases->pdata[i], "reference"));
    return references;
}

static void source_describe(const Plan *plan, GPtrArray *lines) {
    const Container *container = &plan->container;
    const Recipe *recipe = &plan->recipe;
    if (container->dockerfile) {
        g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, recipe->dockerfile, -1);
        g_autofree char *text = g_strdup_printf("%s (SHA-256 %.16s), in a throwaway sandbox",
                                                path_shorten(plan, container->dockerfile), hash);
        const char *context = path_shorten(plan, recipe->context);
        line_add(lines, "build", text);
        line_add(lines, "  with the files in", *context ? context : "the whole project");
        line_add(lines, "  up to the stage", recipe->target ? recipe->target : "");
        for (const char *const *assignment = list_strv(recipe->build_args); *assignment; assignment++)
            line_add(lines, "  with the argument", *assignment);
    }
    g_autoptr(GPtrArray) bases = plan_list_bases(plan);
    for (const char *const *base = list_strv(bases); *base; base++)
        line_add(lines, "use or pull", *base);
    for (unsigned i = 0; container->compose_files && i < container->compose_files->len; i++)
        line_add(lines, "run Compose in a VM", path_shorten(plan, container->compose_files->pdata[i]));
    for (unsigned i = 0; i < plan->features->len; i++)
        line_add(lines, "install", ((const Feature *)plan->features->pdata[i])->id);
    rules_describe(lines, "let the build reach", plan->build_rules);
}

static void sandbox_describe(const Plan *plan, GPtrArray *lines) {
    for (unsigned i = 1; i < plan->container.volumes->len; i += 2)
        line_add(lines, "keep a volume at", plan->container.volumes->pdata[i]);
    for (unsigned i = 0; i < plan->draft.lines->len; i++) {
        const char *line = plan->draft.lines->pdata[i];
        if (g_str_has_prefix(line, "Publish="))
            line_add(lines, "publish port", strchr(line, '=') + 1);
        else if (i >= plan->container.first_command)
            line_add(lines, g_str_has_prefix(line, "OnCreate=") ? "run once" : "run at each start",
                     strchr(line, '=') + 1);
    }
    rules_describe(lines, "let the sandbox reach", plan->rules);
}

/* A registry that the file chose is not contacted before the user has agreed. If its features then turn out to need
 * more, that is asked too. */
bool plan_agree(Plan *plan, const Arguments *arguments, bool starts, GError **error) {
    Container *container = &plan->container;
    if (!consent_open(&plan->consent, container->id, arguments_flag(arguments, OPTION_YES), error))
        return false;
    if (!(plan->features = features_list(container, error)))
        return error_prefix(error, "%s: ", plan->path);
    g_autofree char *title = g_strconcat("For ", plan->path, ", sandboxctl will", NULL);
    g_autoptr(GPtrArray) registries = list_from(STRV(PUBLIC_REGISTRY));
    for (GPtrArray *notes = plan->draft.notes; registries->len > 0; notes = NULL) {
        if (!features_fetch(container, plan->features, registries, error))
            return false;
        rules_guess(plan);
        g_autoptr(GPtrArray) lines = list_new();
        source_describe(plan, lines);
        if (starts)
            sandbox_describe(plan, lines);
        if (!consent_ask(&plan->consent, title, lines, starts ? notes : NULL, error))
            return false;
        g_ptr_array_unref(registries);
        registries = features_list_registries(plan->features);
    }
    return features_order(container, plan->features, error);
}

void plan_clear(Plan *plan) {
    container_clear(&plan->container);
    if (plan->draft.path)
        draft_clear(&plan->draft);
    recipe_clear(&plan->recipe);
    consent_clear(&plan->consent);
    json_object_put(plan->root);
    g_clear_pointer(&plan->features, g_ptr_array_unref);
    g_clear_pointer(&plan->build_rules, g_ptr_array_unref);
    g_clear_pointer(&plan->rules, g_ptr_array_unref);
    g_free(plan->path);
    g_free(plan->project);
    g_free(plan->digest);
}
