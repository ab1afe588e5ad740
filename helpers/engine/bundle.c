#include "helpers/engine/bundle.h"

#include <sys/stat.h>

/* containerd, BuildKit and buildah all give an option and its value as two words. */
const char *option_find(char **argv, const char *name) {
    for (; argv[0] && argv[1]; argv++)
        if (str_equal(argv[0], name))
            return argv[1];
    return NULL;
}

json_object *json_load(const char *path, GError **error) {
    g_autoptr(json_object) document = json_object_from_file(path);
    if (document && json_object_is_type(document, json_type_object))
        return g_steal_pointer(&document);
    error_format(error, ERROR_INVALID, "%s holds no JSON object", path);
    return NULL;
}

bool json_save(const char *path, json_object *document, GError **error) {
    if (json_object_to_file(path, document) < 0)
        return error_errno(error, "cannot write %s", path);
    return true;
}

json_object *array_ensure(json_object *parent, const char *key) {
    if (!json_object_is_type(json_object_object_get(parent, key), json_type_array))
        json_object_object_add(parent, key, json_object_new_array());
    return json_object_object_get(parent, key);
}

const char *variable_find(json_object *env, const char *name, size_t *index) {
    for (*index = 0; *index < json_object_array_length(env); ++*index) {
        const char *assignment = json_object_get_string(json_object_array_get_idx(env, *index));
        if (assignment && g_str_has_prefix(assignment, name) && assignment[strlen(name)] == '=')
            return assignment + strlen(name) + 1;
    }
    return NULL;
}

void variable_put(json_object *env, size_t index, const char *name, const char *value) {
    g_autofree char *assignment = g_strconcat(name, "=", value, NULL);
    json_object_array_put_idx(env, index, json_object_new_string(assignment));
}

char *bundle_add_folder(json_object *config, const char *bundle, GError **error) {
    g_autofree char *folder = g_build_filename(bundle, "sandbox", NULL);
    if ((mkdir(folder, 0755) < 0 && errno != EEXIST) || chmod(folder, 0755) < 0) {
        error_format_errno(error, "cannot make %s", folder);
        return NULL;
    }
    json_object *mount = json_tokener_parse("{\"destination\": \"" FOLDER_INSIDE "\", \"type\": \"bind\","
                                            " \"options\": [\"bind\", \"ro\", \"nosuid\", \"nodev\", \"noexec\"]}");
    json_object_object_add(mount, "source", json_object_new_string(folder));
    json_object_array_add(array_ensure(config, "mounts"), mount);
    return g_steal_pointer(&folder);
}
