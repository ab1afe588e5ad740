/* What becomes of each key of a project's devcontainer.json. */
#include "cli/import/devcontainer/devcontainer.h"

#include "cli/devcontainer/needs.h"
#include "cli/image/store.h"
#include "cli/import/formats.h"
#include "common/base/text.h"

#define EDITOR "it configures an editor"
#define PORTS "a published port has no settings"
#define WEAKER "a template can't weaken the sandbox"

/* For the keys that ask for nothing, and those that are read elsewhere, since their order in the file must not matter.
 */
static bool key_skip(Draft *draft, const char *place, json_object *value, GError **error) {
    return true;
}

static const Field fields[] = {
    {"$schema", .read = key_skip},
    {"image", .read = key_skip},
    {"build", .read = key_skip},
    {"dockerFile", .read = key_skip},
    {"context", .read = key_skip},
    {"dockerComposeFile", .read = key_skip},
    {"service", .read = key_skip},
    {"runServices", .read = key_skip},
    {"features", .read = key_skip},
    {"overrideFeatureInstallOrder", .read = key_skip},
    {"containerEnv", .read = key_skip},
    {"remoteEnv", .read = key_skip},
    {"appPort", .read = key_skip},
    {"forwardPorts", .read = key_skip},
    {"onCreateCommand", .read = key_skip},
    {"updateContentCommand", .read = key_skip},
    {"postCreateCommand", .read = key_skip},
    {"postStartCommand", .read = key_skip},
    {"postAttachCommand", .read = key_skip},
    {"mounts", .read = key_skip},
    {"workspaceMount", .read = key_skip},
    {"workspaceFolder", .read = key_skip},
    {"containerUser", .read = key_skip},
    {"remoteUser", .read = key_skip},
    {"updateRemoteUserUID", .read = key_skip},
    {"name", .read = key_skip},
    {"initializeCommand", "it would run on the host"},
    {"waitFor", "a new sandbox waits for every command but postAttachCommand"},
    {"runArgs", "they are for a container engine, so no limit, variable or device among them applies"},
    {"privileged", WEAKER},
    {"capAdd", WEAKER},
    {"securityOpt", WEAKER},
    {"userEnvProbe", "variables come from the image and the template, and from no shell's start-up files"},
    {"init", "a sandbox always has an init of its own"},
    {"overrideCommand", "the image's own command is never run"},
    {"shutdownAction", "AutoStop= decides when a sandbox stops"},
    {"hostRequirements", "nothing is reserved for a sandbox; MemoryMax=, CPUQuota= and DiskMax= set upper limits"},
    {"portsAttributes", PORTS},
    {"otherPortsAttributes", PORTS},
    {"secrets", "store each with `sandboxctl secret set`, and lend it with Secret="},
    {"customizations", EDITOR},
    {"extensions", EDITOR},
    {"settings", EDITOR},
    {"devPort", EDITOR},
    {0},
};

bool container_translate(Container *container, const char *image, GError **error) {
    container->user = container_find_user(container, true);
    json_object_array_add(container->entries, json_object_get(container->root));
    if (!container->compose_files)
        draft_set(container->draft, "Image", image);
    if (!fields_read(container->draft, "", container->root, TABLES(fields), error))
        return false;
    if (!(container->compose_files ? container_read_compose : container_read_places)(container, error))
        return false;
    if (!container_read_environment(container, error) || !container_read_ports(container, error))
        return false;
    return container_read_commands(container, error) && container_check_size(container, error);
}

/* What is left for the user to do, since an import only prints. */
static void steps_note(Container *container, bool is_stored) {
    Draft *draft = container->draft;
    g_autofree char *project = text_quote(draft->project);
    g_autofree char *build = text_command(STRV("sandboxctl", "image", "build", "--devcontainer", draft->path));
    g_autoptr(GPtrArray) rules = needs_of_commands(container);
    g_autofree char *hosts = g_strjoinv(" ", (char **)list_strv(rules));
    if (container->names_project)
        draft_note(draft, NOTE_PLAIN, "the workspace folder",
                   "it is taken to be %s, so use this template for that workspace alone", project);
    if (container->scripts->len > 0)
        draft_note(draft, NOTE_PLAIN, "OnCreate=",
                   "these commands can change the workspace, so read them; if they download anything, add rules such "
                   "as Allow=%s",
                   *hosts ? hosts : "@apt @npm @pypi");
    for (unsigned i = 0; i < container->volumes->len; i += 2)
        draft_note(draft, NOTE_PLAIN, "mounts", "unless you have it already, run `sandboxctl volume create %s`",
                   list_strv(container->volumes)[i]);
    if (container->compose_files && json_object_object_get(container->root, "features"))
        draft_note(draft, NOTE_OMITTED, "features",
                   "with Compose, only `sandboxctl start --devcontainer` installs them");
    if (container->is_built && !is_stored)
        draft_note(draft, NOTE_PLAIN, "image", "run `%s`, and then import again for the settings that the image adds",
                   build);
    else if (container->image && !is_stored)
        draft_note(draft, NOTE_PLAIN, "image",
                   "run `sandboxctl image pull %s`, and then import again for the settings that the image adds",
                   container->image);
}

static bool devcontainer_read(Draft *draft, json_object *root, GError **error) {
    char *project = container_find_project(draft->path);
    if (project) {
        g_free(draft->project);
        draft->project = project;
    }
    g_auto(Container) container = {0};
    if (!container_open(&container, draft, root, error))
        return false;
    const char *name = container.is_built ? container.name : container.image;
    g_autoptr(GVariant) image = name ? store_find(name) : NULL;
    if (image)
        container_learn_image(&container, image);
    if (!container_translate(&container, image ? dict_string(image, "name") : name, error))
        return false;
    steps_note(&container, image != NULL);
    return true;
}

const Format devcontainer_format = {"devcontainer.json",
                                    STRV("image", "build", "dockerFile", "dockerComposeFile", "containerEnv",
                                         "remoteEnv", "forwardPorts", "postCreateCommand"),
                                    devcontainer_read};
