/* A dev container that is one of several services. Docker runs them in a VM, where the script
 * helpers/engine/devcontainer starts them and enters the one to work in. It takes its settings from the variables that
 * are set here. */
#include "cli/import/devcontainer/devcontainer.h"

#include "common/base/text.h"
#include "common/protocol/layout.h"

static void variable_set(Container *container, const char *name, const char *value) {
    g_autofree char *assignment = value ? g_strconcat(name, "=", value, NULL) : NULL;
    if (assignment)
        draft_set(container->draft, "Environment", assignment);
}

static const char *service_read(const char *place, json_object *value, GError **error) {
    const char *name = json_object_is_type(value, json_type_string) ? json_object_get_string(value) : NULL;
    if (name && text_is_name(name))
        return name;
    error_format(error, ERROR_INVALID, "%s must name a service of the Compose file, such as \"app\"", place);
    return NULL;
}

static bool services_read(Container *container, GError **error) {
    const char *service = service_read("service", json_object_object_get(container->root, "service"), error);
    json_object *others = json_object_object_get(container->root, "runServices");
    if (!service)
        return false;
    variable_set(container, "DEVCONTAINER_SERVICE", service);
    if (!json_object_is_type(others, json_type_array))
        return true;
    g_autoptr(GString) all = g_string_new(service);
    for (size_t i = 0; i < json_object_array_length(others); i++) {
        const char *other = service_read("runServices", json_object_array_get_idx(others, i), error);
        if (!other)
            return false;
        g_string_append_printf(all, " %s", other);
    }
    variable_set(container, "DEVCONTAINER_SERVICES", all->str);
    return true;
}

bool container_read_compose(Container *container, GError **error) {
    Draft *draft = container->draft;
    const char *folder = json_object_get_string(json_object_object_get(container->root, "workspaceFolder"));
    g_autofree char *files = g_strjoinv(":", (char **)list_strv(container->compose_files));
    container->working_folder = container_expand(container, "workspaceFolder", folder ? folder : "/", USE_VALUE);
    if (!container->working_folder || !text_fits_line(container->working_folder) || !text_fits_line(files))
        return error_set(error, ERROR_INVALID,
                         "workspaceFolder and dockerComposeFile must be plain paths: write them out");
    draft_set(draft, "Isolation", "vm");
    draft_set(draft, "Containers", "yes");
    draft_set(draft, "ExecSearchPath", COMPOSE_INSIDE);
    variable_set(container, "COMPOSE_FILE", files);
    variable_set(container, "COMPOSE_PROJECT_NAME", "devcontainer");
    variable_set(container, "DEVCONTAINER_USER", container->user);
    variable_set(container, "DEVCONTAINER_FOLDER", container->working_folder);
    container->names_project = true;
    if (json_object_object_get(container->root, "mounts"))
        draft_note(draft, NOTE_OMITTED, "mounts", "with Compose, write them in the Compose file");
    if (!services_read(container, error))
        return false;
    container_add_command(container, "OnCreate", STRV("devcontainer", "up"));
    container_add_command(container, "OnStart", STRV("devcontainer", "up"));
    for (const char *const *install = list_strv(container->installs); *install; install++)
        g_ptr_array_add(draft->lines, g_strconcat("OnCreate=", *install, NULL));
    return true;
}
