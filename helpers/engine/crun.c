/* sandbox-crun: the runtime that buildah calls in the sandbox of `image build`. It gives a step the sandbox's
 * certificate authority and package registries, and then becomes crun, without what a sandbox can't have. */
#include "common/protocol/layout.h"
#include "helpers/engine/authority.h"

#define SETTINGS_LIMIT ((size_t)1 << 20)

/* What the planner wrote for @npm and @pypi, and the variable that leads the tool there. */
static const struct {
    const char *path;
    const char *variable;
} settings[] = {
    {"/etc/npmrc", "NPM_CONFIG_GLOBALCONFIG"},
    {"/etc/npmrc", "PNPM_CONFIG_NPMRC_AUTH_FILE"},
    {"/etc/pip.conf", "PIP_CONFIG_FILE"},
    {"/etc/uv/uv.toml", "UV_CONFIG_FILE"},
};

static void variable_default(json_object *env, const char *name, const char *value) {
    size_t index = 0;
    if (value && !variable_find(env, name, &index))
        variable_put(env, index, name, value);
}

static bool registries_add(json_object *env, const char *folder, GError **error) {
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++) {
        g_autoptr(GString) text = file_read(AT_FDCWD, settings[i].path, SETTINGS_LIMIT);
        g_autofree char *copy = g_strconcat(folder, strrchr(settings[i].path, '/'), NULL);
        g_autofree char *inside = g_strconcat(FOLDER_INSIDE, strrchr(settings[i].path, '/'), NULL);
        if (text && !file_publish(copy, text->str, text->len, error))
            return false;
        variable_default(env, settings[i].variable, text ? inside : NULL);
    }
    for (const char *const *name = STRV("GOPROXY", "GOSUMDB", "GONOSUMDB"); *name; name++)
        variable_default(env, *name, g_getenv(*name));
    return true;
}

static bool step_adapt(const char *bundle, GError **error) {
    g_autofree char *path = g_build_filename(bundle, "config.json", NULL);
    g_autoptr(json_object) config = json_load(path, error);
    g_autofree char *folder = config ? bundle_add_folder(config, bundle, error) : NULL;
    if (!folder || !registries_add(array_ensure(json_object_object_get(config, "process"), "env"), folder, error))
        return false;
    bool has_authority = access(LIVE_INSIDE "/bundle.pem", F_OK) == 0;
    if (has_authority && !authority_add_to_container(config, bundle, folder, error))
        return false;
    return json_save(path, config, error);
}

int main(int argc, char **argv) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) words = list_from(STRV("crun", "--cgroup-manager=disabled"));
    const char *bundle = option_find(argv, "--bundle");
    for (int i = 1; i < argc; i++) {
        list_add(words, argv[i]);
        if (bundle && str_equal(argv[i], "create"))
            list_add(words, "--no-new-keyring");
    }
    if (!bundle || step_adapt(bundle, &error)) {
        execvp("crun", (char **)list_strv(words));
        error_format_errno(&error, "cannot run crun");
    }
    g_printerr("sandbox: %s\n", error->message);
    return EXIT_FAILURE;
}
