/* What a dev container is made from: an image, a Dockerfile or Compose files. */
#include "cli/import/devcontainer/devcontainer.h"

#include "cli/image/pull.h"
#include "common/base/path.h"
#include "common/base/text.h"

#define COMPOSE_FILES_LIMIT 16

char *container_find_project(const char *path) {
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    g_autoptr(GRegex) ending = g_regex_new("/\\.devcontainer(\\.json|(/[^/]+){1,2})\\z", G_REGEX_RAW, 0, NULL);
    g_autofree char *project = g_regex_replace_literal(ending, absolute, -1, 0, "/", 0, NULL);
    return str_equal(project, absolute) ? NULL : realpath(project, NULL);
}

char *container_locate(const Container *container, const char *place, const char *text, GError **error) {
    g_autofree char *path = g_canonicalize_filename(text, container->folder);
    g_autofree char *real = realpath(path, NULL);
    g_autofree char *shown = text_quote(text);
    if (!real)
        error_format_errno(error, "%s: cannot find %s, starting in the folder of this file", place, shown);
    else if (!path_within(real, container->draft->project))
        error_format(error, ERROR_DENIED, "%s: %s is outside the project: move it into %s", place, shown,
                     container->draft->project);
    else
        return g_steal_pointer(&real);
    return NULL;
}

static char *text_read(Container *container, const char *place, json_object *value, GError **error) {
    const char *text = string_read(place, value, error);
    char *expanded = text ? container_expand(container, place, text, USE_VALUE) : NULL;
    if (text && !expanded)
        error_format(error, ERROR_INVALID, "%s depends on a variable that has no default: write it out", place);
    return expanded;
}

static char *path_read(Container *container, const char *place, json_object *value, GError **error) {
    g_autofree char *text = text_read(container, place, value, error);
    return text ? container_locate(container, place, text, error) : NULL;
}

static bool image_read(Container *container, json_object *value, GError **error) {
    const char *text = string_read("image", value, error);
    if (!text)
        return false;
    container->image = container_expand(container, "image", text, USE_IMAGE);
    if (!container->image || !text_is_reference(g_strstrip(container->image)))
        return error_set(error, ERROR_INVALID, "image %s: write [REGISTRY/]NAME[:TAG][@DIGEST], such as debian:12",
                         container->image ? "is not a reference" : "depends on a variable that has no default");
    return true;
}

static bool arguments_read(Container *container, json_object *arguments, GError **error) {
    if (!arguments)
        return true;
    if (!json_object_is_type(arguments, json_type_object))
        return error_set(error, ERROR_INVALID, "build.args must be an object, such as {\"NAME\": \"value\"}");
    json_object_object_foreach(arguments, name, value) {
        g_autofree char *place = g_strconcat("build.args.", name, NULL);
        g_autofree char *text =
            value ? container_expand(container, place, json_object_get_string(value), USE_VALUE) : NULL;
        if (text)
            g_ptr_array_add(container->build_args, g_strconcat(name, "=", text, NULL));
    }
    if (!assignments_check(list_strv(container->build_args), error))
        return error_prefix(error, "build.args: ");
    return true;
}

/* Older files have "dockerFile" and "context" at the top. */
static json_object *build_member(json_object *root, const char *key, const char *old_key) {
    json_object *value = json_object_object_get(json_object_object_get(root, "build"), key);
    return value || !old_key ? value : json_object_object_get(root, old_key);
}

static bool build_read(Container *container, json_object *dockerfile, GError **error) {
    json_object *context = build_member(container->root, "context", "context");
    json_object *target = build_member(container->root, "target", NULL);
    if (!(container->dockerfile = path_read(container, "build.dockerfile", dockerfile, error)))
        return false;
    container->context = context ? path_read(container, "build.context", context, error)
                                 : container_locate(container, "build.context", ".", error);
    if (!container->context || (target && !(container->target = text_read(container, "build.target", target, error))))
        return false;
    if (build_member(container->root, "options", NULL))
        draft_note(container->draft, NOTE_OMITTED, "build.options", "they are for a container engine");
    return arguments_read(container, build_member(container->root, "args", NULL), error);
}

static bool compose_files_read(Container *container, json_object *value, GError **error) {
    bool listed = json_object_is_type(value, json_type_array);
    size_t count = listed ? json_object_array_length(value) : 1;
    container->compose_files = list_new();
    if (count == 0 || count > COMPOSE_FILES_LIMIT)
        return error_set(error, ERROR_INVALID, "dockerComposeFile must name from 1 to %d files", COMPOSE_FILES_LIMIT);
    for (size_t i = 0; i < count; i++) {
        char *path =
            path_read(container, "dockerComposeFile", listed ? json_object_array_get_idx(value, i) : value, error);
        if (!path)
            return false;
        g_ptr_array_add(container->compose_files, path);
    }
    return true;
}

static void identity_settle(Container *container) {
    const char *project = container->draft->project;
    g_autofree char *given = g_path_get_dirname(container->draft->path);
    g_autofree char *file = g_path_get_basename(container->draft->path);
    g_autofree char *real = realpath(given, NULL);
    container->folder = g_strdup(real ? real : project);
    g_autofree char *both = g_strconcat(project, "\n", container->folder, "/", file, NULL);
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, both, -1);
    g_autofree char *base = g_strcanon(g_ascii_strdown(strrchr(project, '/') + 1, -1), G_CSET_a_2_z G_CSET_DIGITS, '-');
    container->id = g_strndup(hash, 16);
    container->name = g_strdup_printf("devcontainer-%.32s-%s", base, container->id);
}

bool container_open(Container *container, Draft *draft, json_object *root, GError **error) {
    *container = (Container){.draft = draft,
                             .root = root,
                             .build_args = list_new(),
                             .entries = json_object_new_array(),
                             .installs = list_new(),
                             .volumes = list_new(),
                             .forwards = list_new(),
                             .exports = g_string_new(NULL),
                             .scripts = g_string_new(NULL),
                             .variables = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    identity_settle(container);
    json_object *features = json_object_object_get(root, "features");
    json_object *dockerfile = build_member(root, "dockerfile", "dockerFile");
    json_object *compose = json_object_object_get(root, "dockerComposeFile");
    if (features && !json_object_is_type(features, json_type_object))
        return error_set(error, ERROR_INVALID, "features must be an object, such as {\"./my-feature\": {}}");
    if (compose)
        return compose_files_read(container, compose, error);
    container->is_built = dockerfile || (features && json_object_object_length(features) > 0);
    if (dockerfile)
        return build_read(container, dockerfile, error);
    if (json_object_object_get(root, "image"))
        return image_read(container, json_object_object_get(root, "image"), error);
    return error_set(
        error, ERROR_INVALID,
        "it names no image: add one, such as \"image\": \"debian:12\", or \"build\": {\"dockerfile\": \"Dockerfile\"}");
}

void container_clear(Container *container) {
    if (!container->draft)
        return;
    char *texts[] = {container->folder,     container->id,          container->name,   container->image,
                     container->dockerfile, container->context,     container->target, container->image_user,
                     container->user,       container->mount_point, container->linked, container->working_folder};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
    g_clear_pointer(&container->compose_files, g_ptr_array_unref);
    g_ptr_array_unref(container->build_args);
    g_ptr_array_unref(container->installs);
    g_ptr_array_unref(container->volumes);
    g_ptr_array_unref(container->forwards);
    json_object_put(container->entries);
    g_strfreev(container->image_env);
    g_string_free(container->exports, true);
    g_string_free(container->scripts, true);
    g_hash_table_unref(container->variables);
}
