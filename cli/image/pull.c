#include "cli/image/pull.h"

#include "cli/image/scratch.h"
#include "cli/import/json.h"
#include "common/protocol/image.h"

#define ARTIFACT_LIMIT_MIB 64
#define REFERENCE_LIMIT 512
#define REFERENCE_PATTERN                                                                                              \
    "^([a-z0-9][a-z0-9.-]*:[0-9]+/)?[a-z0-9][\\w.-]*(/[a-z0-9][\\w.-]*)*(:\\w[\\w.-]*)?(@[a-z0-9]+:[a-f0-9]+)?\\z"

bool text_is_reference(const char *text) {
    return strlen(text) <= REFERENCE_LIMIT &&
           g_regex_match_simple(REFERENCE_PATTERN, text, G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

char *reference_registry(const char *reference) {
    g_autofree char *first = g_ascii_strdown(reference, (gssize)strcspn(reference, "/"));
    bool is_host = strchr(reference, '/') && (strpbrk(first, ".:") || str_equal(first, "localhost"));
    return g_strdup(is_host ? first : "docker.io");
}

char *reference_repository(const char *reference) {
    char *repository = g_strndup(reference, strcspn(reference, "@"));
    char *colon = strrchr(repository, ':');
    if (colon && !strchr(colon, '/'))
        *colon = '\0';
    return repository;
}

/* skopeo refuses a tag beside a digest. */
static char *address_of(const char *reference, const char *digest) {
    g_autofree char *repository = reference_repository(reference);
    return digest ? g_strconcat("docker://", repository, "@", digest, NULL) : g_strconcat("docker://", reference, NULL);
}

/* The manifest or index whose digest the registry shows. */
static GString *top_fetch(const char *reference, GError **error) {
    g_autofree char *address = address_of(reference, image_name_digest(reference));
    return scratch_capture(STRV("skopeo", "inspect", "--raw", address), IMAGE_JSON_LIMIT, error);
}

/* skopeo leaves the index out when it copies one platform. This lays the folder out as if it had copied them all. */
static bool top_restore(const char *folder, const GString *top, GError **error) {
    g_autofree char *path = g_build_filename(folder, "manifest.json", NULL);
    g_autoptr(GString) manifest = file_read(AT_FDCWD, path, IMAGE_JSON_LIMIT);
    g_autofree char *digest = manifest ? digest_of(manifest) : NULL;
    g_autofree char *instance =
        digest ? g_strdup_printf("%s/%s.manifest.json", folder, digest + strlen(DIGEST_PREFIX)) : NULL;
    if (!instance || rename(path, instance) < 0)
        return error_errno(error, "cannot read the manifest that skopeo wrote");
    return g_file_set_contents(path, top->str, (gssize)top->len, error);
}

/* By digest, since the tag may move meanwhile. */
static bool contents_copy(const char *reference, const GString *top, const char *folder, bool quiet, GError **error) {
    g_autofree char *digest = digest_of(top);
    g_autofree char *address = address_of(reference, digest);
    g_autofree char *target = g_strconcat("dir:", folder, NULL);
    const char *option = quiet ? "--quiet" : "--quiet=false";
    return scratch_run(STRV("skopeo", "copy", option, address, target), STDERR_FILENO, error);
}

static bool image_copy(const char *reference, const char *folder, GError **error) {
    g_autoptr(GString) top = top_fetch(reference, error);
    if (!top || !contents_copy(reference, top, folder, !isatty(STDERR_FILENO), error))
        return false;
    return top_restore(folder, top, error);
}

static bool artifact_is_small(const GString *top) {
    g_autoptr(json_object) manifest = json_tokener_parse(top->str);
    json_object *layers = json_object_object_get(manifest, "layers");
    if (!json_object_is_type(layers, json_type_array) || json_object_array_length(layers) != 1)
        return false;
    gint64 size = json_object_get_int64(json_object_object_get(json_object_array_get_idx(layers, 0), "size"));
    return size > 0 && size <= (gint64)ARTIFACT_LIMIT_MIB << 20;
}

static bool artifact_copy(const char *reference, const char *folder, GError **error) {
    g_autoptr(GString) top = top_fetch(reference, error);
    if (!top)
        return false;
    if (!artifact_is_small(top))
        return error_set(error, ERROR_LIMIT, "it must be one layer of at most %d MiB", ARTIFACT_LIMIT_MIB);
    return contents_copy(reference, top, folder, true, error);
}

static char *fetch_with(bool (*copy)(const char *, const char *, GError **), const char *reference, GError **error) {
    g_autofree char *folder = scratch_subfolder(error);
    if (folder && copy(reference, folder, error))
        return g_steal_pointer(&folder);
    if (error && g_error_matches(*error, G_SPAWN_ERROR, G_SPAWN_ERROR_NOENT)) {
        g_clear_error(error);
        error_format(error, ERROR_UNSUPPORTED,
                     "pulling needs skopeo: install that package, or use `sandboxctl image import` with a file");
        return NULL;
    }
    g_prefix_error(error, "cannot pull %s (check the name, and `skopeo login` if it is private): ", reference);
    return NULL;
}

char *pull_fetch(const char *reference, GError **error) {
    return fetch_with(image_copy, reference, error);
}

char *pull_fetch_artifact(const char *reference, GError **error) {
    return fetch_with(artifact_copy, reference, error);
}
