/* A dev container's account, workspace folder and volumes. A sandbox has its owner's account, home and paths, so the
 * container's are made to lead there. */
#include "cli/import/devcontainer/devcontainer.h"

#include "cli/agent/host.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"

#define MOUNTS_LIMIT 32

/* A mount is an object, or text in the form of `docker run --mount`. keys are the spellings of one key. */
static char *mount_get(Container *container, const char *place, json_object *mount, const char *const *keys) {
    bool is_text = json_object_is_type(mount, json_type_string);
    g_auto(GStrv) fields = g_strsplit(is_text ? json_object_get_string(mount) : "", ",", -1);
    for (char **field = fields; *field; field++)
        g_strstrip(*field);
    for (; *keys; keys++) {
        const char *text =
            is_text ? g_environ_getenv(fields, *keys) : json_object_get_string(json_object_object_get(mount, *keys));
        if (text)
            return container_expand(container, place, text, USE_VALUE);
    }
    return g_strdup("");
}

static char *folder_settle(const char *text) {
    return text && *text == '/' && text_fits_line(text) ? g_canonicalize_filename(text, NULL) : NULL;
}

static void workspace_read(Container *container) {
    const char *project = container->draft->project;
    json_object *mount = json_object_object_get(container->root, "workspaceMount");
    const char *given = json_object_get_string(json_object_object_get(container->root, "workspaceFolder"));
    g_autofree char *expanded = given ? container_expand(container, "workspaceFolder", given, USE_VALUE) : NULL;
    g_autofree char *folder = folder_settle(expanded);
    g_autofree char *source_text = mount_get(container, "workspaceMount", mount, STRV("source", "src"));
    g_autofree char *target_text = mount_get(container, "workspaceMount", mount, STRV("target", "destination", "dst"));
    g_autofree char *source = folder_settle(source_text);
    g_autofree char *target = folder_settle(target_text);
    g_autofree char *usual = g_strconcat("/workspaces", strrchr(project, '/'), NULL);
    bool is_part = source && target && path_within(source, project);
    const char *linked = is_part ? source : project;
    container->mount_point = g_strdup(is_part ? target : folder && !path_within(folder, usual) ? folder : usual);
    bool is_below = folder && path_within(folder, container->mount_point);
    container->working_folder = is_below ? path_rebase(folder, container->mount_point, linked) : g_strdup(linked);
    container->linked = g_strdup(linked);
}

/* Where a path of the container is in the sandbox. */
static char *path_translate(const Container *container, const char *path) {
    g_autofree char *home = g_strconcat("/home/", container->user, NULL);
    if (path_within(path, container->draft->project))
        return g_strdup(path);
    if (path_within(path, container->mount_point))
        return path_rebase(path, container->mount_point, container->linked);
    return container->user && path_within(path, home) ? path_rebase(path, home, host_home()) : g_strdup(path);
}

/* Where the image has what the volume starts with. */
static char *path_in_image(const Container *container, const char *path) {
    return path_within(path, container->linked) ? path_rebase(path, container->linked, container->mount_point)
                                                : g_strdup(path);
}

/* The file chooses the name, so it must not be able to name another project's volume. */
static char *volume_name(const Container *container, const char *source) {
    g_autofree char *both = g_strconcat(container->id, source, NULL);
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, both, -1);
    g_autofree char *plain = g_strcanon(g_strdup(source), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_", '-');
    return g_strdup_printf("dev-%.40s-%.16s", plain + strspn(plain, "-"), hash);
}

static void mount_read(Container *container, const char *place, json_object *mount) {
    Draft *draft = container->draft;
    g_autofree char *type = mount_get(container, place, mount, STRV("type"));
    if (!type || (*type && !str_equal(type, "volume"))) {
        draft_note(draft, NOTE_OMITTED, place,
                   "only volumes are mounted; share a folder yourself, with --read-only or --read-write");
        return;
    }
    g_autofree char *source = mount_get(container, place, mount, STRV("source", "src"));
    g_autofree char *target = mount_get(container, place, mount, STRV("target", "destination", "dst"));
    g_autofree char *folder = folder_settle(target);
    g_autofree char *path = folder ? path_translate(container, folder) : NULL;
    if (!source || !path || path_within(draft->project, path) || path_within(host_home(), path)) {
        draft_note(draft, NOTE_OMITTED, place,
                   "it needs a target that is an absolute path, and covers neither the workspace nor the home");
        return;
    }
    if (list_has(container->volumes, path))
        return;
    g_autofree char *name = volume_name(container, *source ? source : folder);
    g_autofree char *use = g_strconcat(name, ":", path, ":owners", NULL);
    g_autofree char *original = path_in_image(container, path);
    draft_set(draft, "Volume", use);
    container_add_command(container, "Setup", STRV(DEVCONTAINER_INSIDE, "keep", name, original));
    container_add_command(container, "OnCreate", STRV("sudo", DEVCONTAINER_INSIDE, "fill", name, path));
    list_add(container->volumes, name);
    list_add(container->volumes, path);
}

static bool mounts_read(Container *container, json_object *entry, GError **error) {
    json_object *mounts = json_object_object_get(entry, "mounts");
    g_autofree char *key = entry_place(container, entry, "mounts");
    if (!mounts)
        return true;
    if (!json_object_is_type(mounts, json_type_array) || json_object_array_length(mounts) > MOUNTS_LIMIT)
        return error_set(error, ERROR_INVALID, "%s must be a list of at most %d mounts", key, MOUNTS_LIMIT);
    for (size_t i = 0; i < json_object_array_length(mounts); i++) {
        g_autofree char *place = g_strdup_printf("%s[%zu]", key, i);
        mount_read(container, place, json_object_array_get_idx(mounts, i));
    }
    return true;
}

static bool link_is_needed(const Container *container) {
    bool is_named =
        json_object_object_get(container->root, "workspaceFolder") ||
        json_object_object_get(container->root, "workspaceMount") ||
        strstr(json_object_to_json_string_ext(container->root, JSON_C_TO_STRING_NOSLASHESCAPE), "/workspaces/");
    bool overlaps = path_within(container->draft->project, container->mount_point) ||
                    path_within(container->mount_point, container->draft->project);
    return (is_named || container->always_links) && !overlaps;
}

bool container_read_places(Container *container, GError **error) {
    workspace_read(container);
    if (container->user && !str_equal(container->user, "root"))
        container_add_command(container, "Setup",
                              STRV(DEVCONTAINER_INSIDE, "adopt", container->user, g_get_user_name()));
    for (size_t i = 0; i < json_object_array_length(container->entries); i++)
        if (!mounts_read(container, json_object_array_get_idx(container->entries, i), error))
            return false;
    if (link_is_needed(container)) {
        container_add_command(container, "Setup",
                              STRV(DEVCONTAINER_INSIDE, "link", container->mount_point, container->linked));
        container->names_project = true;
    }
    return true;
}
