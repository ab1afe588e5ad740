/* A project's devcontainer.json: its image, and what becomes of each key. */
#include "cli/import/devcontainer/devcontainer.h"

#include "cli/import/formats.h"
#include "common/base/text.h"

#define REFERENCE_LIMIT 512
/* [HOST[:PORT]/]PATH[:TAG][@DIGEST], which leaves out options, and transports that read the host's files. */
#define REFERENCE_PATTERN                                                                                              \
    "^([a-z0-9][a-z0-9.-]*:[0-9]+/)?[a-z0-9][\\w.-]*(/[a-z0-9][\\w.-]*)*(:\\w[\\w.-]*)?(@[a-z0-9]+:[a-f0-9]+)?\\z"

#define BUILD "nothing is built, and \"image\" is used instead"
#define COMPOSE "a sandbox is one machine, so Compose and its other services are not run"
#define EDITOR "it configures an editor"
#define FEATURES "features are not installed: install their tools with Setup="
#define LATER "nothing runs at each start or attach: use `sandboxctl exec`, or OnCreate= if once is enough"
#define PORTS "a published port has no settings"
#define USER "commands run as you, and sudo needs no password"
#define WEAKER "a template can't weaken the sandbox"
#define WORKSPACE "the workspace is at its real path, and commands start at its top"

/* For the keys whose order in the file must not matter, which devcontainer_read() takes itself. */
static bool key_skip(Draft *draft, const char *place, json_object *value, GError **error) {
    return true;
}

static const Field fields[] = {
    {"$schema", .read = key_skip},
    {"image", .read = key_skip},
    {"containerEnv", .read = key_skip},
    {"remoteEnv", .read = key_skip},
    {"appPort", .read = key_skip},
    {"forwardPorts", .read = key_skip},
    {"onCreateCommand", .read = key_skip},
    {"updateContentCommand", .read = key_skip},
    {"postCreateCommand", .read = key_skip},
    {"name", "a template goes by the name of its file"},
    {"build", BUILD},
    {"dockerFile", BUILD},
    {"context", BUILD},
    {"dockerComposeFile", COMPOSE},
    {"service", COMPOSE},
    {"runServices", COMPOSE},
    {"features", FEATURES},
    {"overrideFeatureInstallOrder", FEATURES},
    {"initializeCommand", "it would run on the host"},
    {"postStartCommand", LATER},
    {"postAttachCommand", LATER},
    {"waitFor", "a new sandbox waits for all of its OnCreate= commands"},
    {"mounts", "choose what to share yourself, with ReadOnlyPaths=, ReadWritePaths= or Volume="},
    {"workspaceMount", WORKSPACE},
    {"workspaceFolder", WORKSPACE},
    {"runArgs", "they are for a container engine, so no limit, variable or device among them applies"},
    {"privileged", WEAKER},
    {"capAdd", WEAKER},
    {"securityOpt", WEAKER},
    {"containerUser", USER},
    {"remoteUser", USER},
    {"updateRemoteUserUID", USER},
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

/* The file is PROJECT/.devcontainer.json, or lies in PROJECT/.devcontainer or one folder below that. */
static void project_locate(Draft *draft) {
    g_autofree char *path = g_canonicalize_filename(draft->path, NULL);
    g_autoptr(GRegex) ending = g_regex_new("/\\.devcontainer(\\.json|(/[^/]+){1,2})\\z", G_REGEX_RAW, 0, NULL);
    g_autofree char *project = g_regex_replace_literal(ending, path, -1, 0, "/", 0, NULL);
    g_autofree char *real = str_equal(project, path) ? NULL : realpath(project, NULL);
    if (real) {
        g_free(draft->project);
        draft->project = g_steal_pointer(&real);
    }
}

static bool image_miss(json_object *root, GError **error) {
    if (json_object_object_get(root, "dockerComposeFile"))
        return error_set(error, ERROR_UNSUPPORTED,
                         "\"dockerComposeFile\" needs Compose, and a sandbox is one machine: add \"image\" with the "
                         "image of the service that you work in, and reach the other services with HostPort=");
    if (json_object_object_get(root, "build") || json_object_object_get(root, "dockerFile"))
        return error_set(error, ERROR_UNSUPPORTED,
                         "it builds a Dockerfile, which sandboxd doesn't do: build and save the image elsewhere, run "
                         "`sandboxctl image import NAME FILE` and add \"image\": \"NAME\"; or add \"image\" with the "
                         "Dockerfile's FROM, and turn its RUN lines into Setup= lines");
    return error_set(error, ERROR_INVALID, "it names no image: add one, such as \"image\": \"debian:12\"");
}

/* Returns the reference. */
static char *image_read(Container *container, json_object *root, GError **error) {
    json_object *value = json_object_object_get(root, "image");
    if (!value && !image_miss(root, error))
        return NULL;
    const char *text = string_read("image", value, error);
    if (!text)
        return NULL;
    g_autofree char *image = container_expand(container, "image", text, USE_IMAGE);
    if (image && strlen(g_strstrip(image)) <= REFERENCE_LIMIT &&
        g_regex_match_simple(REFERENCE_PATTERN, image, G_REGEX_CASELESS | G_REGEX_RAW, 0)) {
        draft_set(container->draft, "Image", image);
        return g_steal_pointer(&image);
    }
    error_format(error, ERROR_INVALID, "image %s: write [REGISTRY/]NAME[:TAG][@DIGEST], such as debian:12",
                 image ? "is not a reference" : "depends on a variable that has no default");
    return NULL;
}

static bool devcontainer_read(Draft *draft, json_object *root, GError **error) {
    g_autoptr(GHashTable) variables = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    Container container = {.draft = draft, .variables = variables};
    project_locate(draft);
    g_autofree char *image = image_read(&container, root, error);
    if (!image || !fields_read(draft, "", root, TABLES(fields), error) ||
        !container_read_environment(&container, root, error) || !container_read_ports(draft, root, error) ||
        !container_read_commands(&container, root, error) || !container_check_size(&container, error))
        return false;
    g_autofree char *project = text_quote(draft->project);
    if (container.names_project)
        draft_note(draft, NOTE_PLAIN, "the workspace folder",
                   "it is taken to be %s, so use this template for that workspace alone", project);
    draft_note(draft, NOTE_PLAIN, "image", "unless you have it already, run `sandboxctl image pull %s`", image);
    return true;
}

const Format devcontainer_format = {"devcontainer.json",
                                    STRV("image", "build", "dockerFile", "dockerComposeFile", "containerEnv",
                                         "remoteEnv", "forwardPorts", "postCreateCommand"),
                                    devcontainer_read};
