#include "cli/devcontainer/features.h"

#include "cli/devcontainer/needs.h"
#include "cli/image/pull.h"
#include "cli/image/scratch.h"
#include "common/base/ini.h"
#include "common/base/text.h"
#include "common/client/print.h"
#include "common/protocol/image.h"

#define FEATURES_LIMIT 64
#define SCRIPTS_LIMIT ((size_t)4 << 20)
#define READ_PATIENCE "30s"
#define METADATA "devcontainer-feature.json"

static void feature_free(void *data) {
    Feature *feature = data;
    g_free(feature->id);
    g_free(feature->name);
    g_free(feature->source);
    json_object_put(feature->options);
    json_object_put(feature->metadata);
    if (feature->scripts)
        g_string_free(feature->scripts, true);
    g_free(feature);
}

/* A bare name, such as "node", is from before features had registries. */
static char *id_settle(const char *id) {
    if (*id == '.')
        return g_strdup(id);
    g_autofree char *lower = g_ascii_strdown(id, (gssize)strcspn(id, ":@"));
    if (!strpbrk(id, "/:"))
        return g_strconcat(PUBLIC_REGISTRY "/devcontainers/features/", lower, ":1", NULL);
    return g_strconcat(lower, id + strlen(lower), NULL);
}

char *feature_name(const char *id) {
    g_autofree char *settled = id_settle(id);
    return *id == '.' ? g_canonicalize_filename(id, "/./") : reference_repository(settled);
}

/* Text alone is the option "version". */
static json_object *options_settle(json_object *value) {
    if (json_object_is_type(value, json_type_object))
        return json_object_get(value);
    json_object *options = json_object_new_object();
    if (json_object_is_type(value, json_type_string))
        json_object_object_add(options, "version", json_object_get(value));
    return options;
}

static bool feature_add(GPtrArray *features, const char *given, json_object *value, GError **error) {
    g_autofree char *id = id_settle(given);
    g_autofree char *shown = text_quote(given);
    g_autoptr(json_object) options = options_settle(value);
    if (*id != '.' && !text_is_reference(id))
        return error_set(error, ERROR_UNSUPPORTED,
                         "the feature %s is neither in a registry nor a folder: write REGISTRY/NAME:VERSION, or unpack "
                         "it beside this file and write ./NAME",
                         shown);
    for (unsigned i = 0; i < features->len; i++) {
        const Feature *other = features->pdata[i];
        if (str_equal(other->id, id) && json_object_equal(other->options, options))
            return true;
    }
    if (features->len == FEATURES_LIMIT)
        return error_set(error, ERROR_LIMIT, "a dev container can have %d features: remove some", FEATURES_LIMIT);
    Feature feature = {
        .id = g_strdup(id), .name = feature_name(id), .options = json_object_get(options), .is_local = *id == '.'};
    g_ptr_array_add(features, g_memdup2(&feature, sizeof feature));
    return true;
}

static bool features_add(GPtrArray *features, json_object *wanted, GError **error) {
    if (!json_object_is_type(wanted, json_type_object))
        return true;
    json_object_object_foreach(wanted, id, value) {
        bool is_off = json_object_is_type(value, json_type_boolean) && !json_object_get_boolean(value);
        if (!is_off && !feature_add(features, id, value, error))
            return false;
    }
    return true;
}

GPtrArray *features_list(const Container *container, GError **error) {
    g_autoptr(GPtrArray) features = g_ptr_array_new_with_free_func(feature_free);
    if (!features_add(features, json_object_object_get(container->root, "features"), error))
        return NULL;
    return g_steal_pointer(&features);
}

static bool local_read(const Container *container, Feature *feature, GError **error) {
    g_autofree char *described = g_build_filename(feature->id, METADATA, NULL);
    g_autofree char *path = container_locate(container, "features", described, error);
    if (!path || !(feature->metadata = document_read(path, error)))
        return false;
    feature->source = container_locate(container, "features", feature->id, error);
    if (!feature->source)
        return false;
    feature->scripts = folder_read_texts(container->draft->project, feature->source, "*.sh");
    return true;
}

/* The one layer of what skopeo has copied. */
static char *layer_find(const char *folder, GError **error) {
    g_autofree char *path = g_build_filename(folder, "manifest.json", NULL);
    g_autoptr(json_object) manifest = json_object_from_file(path);
    json_object *digest = NULL;
    if (!manifest || json_pointer_get(manifest, "/layers/0/digest", &digest) < 0 ||
        !text_is_digest(json_object_get_string(digest))) {
        error_format(error, ERROR_INVALID, "its manifest has no layer");
        return NULL;
    }
    return g_build_filename(folder, json_object_get_string(digest) + strlen(DIGEST_PREFIX), NULL);
}

/* tar only prints here. The files are unpacked in a sandbox. */
static GString *members_read(const char *archive, const char *pattern, size_t limit, GError **error) {
    return scratch_capture(STRV("/usr/bin/timeout", "--foreground", READ_PATIENCE, "/usr/bin/tar", "--extract",
                                "--to-stdout", "--wildcards", "--no-anchored", "--file", archive, pattern),
                           limit, error);
}

static bool remote_read(Feature *feature, GError **error) {
    print_message("fetching the feature %s", feature->id);
    g_autofree char *folder = pull_fetch_artifact(feature->id, error);
    if (!folder || !(feature->source = layer_find(folder, error)))
        return false;
    g_autoptr(GString) bytes = members_read(feature->source, METADATA, INI_LIMIT, error);
    g_auto(GStrv) lines = bytes ? ini_split_lines(bytes, METADATA, error) : NULL;
    g_autofree char *text = lines ? g_strjoinv("\n", lines) : NULL;
    if (!text || !(feature->metadata = document_parse(text, error)))
        return error_prefix(error, "cannot read its " METADATA ": ");
    feature->scripts = members_read(feature->source, "*.sh", SCRIPTS_LIMIT, error);
    if (!feature->scripts)
        return error_prefix(error, "cannot read its scripts, which may have 4 MiB in all: ");
    return true;
}

bool features_fetch(const Container *container, GPtrArray *features, GPtrArray *registries, GError **error) {
    for (unsigned i = 0; i < features->len; i++) {
        Feature *feature = features->pdata[i];
        g_autofree char *registry = reference_registry(feature->id);
        g_autofree char *shown = text_quote(feature->id);
        if (feature->source || (!feature->is_local && !list_has(registries, registry)))
            continue;
        bool read = feature->is_local ? local_read(container, feature, error) : remote_read(feature, error);
        if (!read || !features_add(features, json_object_object_get(feature->metadata, "dependsOn"), error))
            return error_prefix(error, "the feature %s: ", shown);
    }
    return true;
}

GPtrArray *features_list_registries(GPtrArray *features) {
    GPtrArray *registries = list_new();
    for (unsigned i = 0; i < features->len; i++) {
        const Feature *feature = features->pdata[i];
        g_autofree char *registry = reference_registry(feature->id);
        if (!feature->source)
            list_add_unique(registries, registry);
    }
    return registries;
}
