#include "helpers/images/manifest.h"

#include "common/base/text.h"
#include "common/protocol/image.h"

#include <json.h>

#if defined(__x86_64__)
#define ARCHITECTURE "amd64"
#elif defined(__aarch64__)
#define ARCHITECTURE "arm64"
#elif defined(__i386__)
#define ARCHITECTURE "386"
#elif defined(__arm__)
#define ARCHITECTURE "arm"
#elif defined(__powerpc64__) && defined(__LITTLE_ENDIAN__)
#define ARCHITECTURE "ppc64le"
#elif defined(__s390x__)
#define ARCHITECTURE "s390x"
#elif defined(__riscv)
#define ARCHITECTURE "riscv64"
#elif defined(__loongarch64)
#define ARCHITECTURE "loong64"
#else
#define ARCHITECTURE "unsupported"
#endif

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

static void layer_free(void *data) {
    Layer *layer = data;
    g_free(layer->stored_digest);
    g_free(layer->plain_digest);
    g_free(layer);
}

Manifest *manifest_new(void) {
    return g_memdup2(&(Manifest){list_new(), g_ptr_array_new_with_free_func(layer_free), list_new()}, sizeof(Manifest));
}

void manifest_free(Manifest *manifest) {
    g_ptr_array_unref(manifest->digests);
    g_ptr_array_unref(manifest->layers);
    g_ptr_array_unref(manifest->env);
    g_free(manifest->user);
    g_free(manifest->workdir);
    g_free(manifest->devcontainer);
    g_free(manifest);
}

/* What is missing, or of another type, reads as NULL or empty. */
static json_object *member(json_object *object, const char *key) {
    return json_object_object_get(object, key);
}

static const char *as_text(json_object *value) {
    return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : NULL;
}

static size_t length(json_object *array) {
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

static json_object *item(json_object *array, size_t i) {
    return i < length(array) ? json_object_array_get_idx(array, i) : NULL;
}

static const Blob *blob_named(GHashTable *blobs, const char *path, GError **error) {
    g_autofree char *clean = g_canonicalize_filename(path ? path : "", "/");
    g_autofree char *shown = text_quote(clean + 1);
    const Blob *blob = g_hash_table_lookup(blobs, clean + 1);
    if (!blob)
        error_format(error, ERROR_INVALID, "the file %s is missing from it", shown);
    return blob;
}

static const Blob *blob_described(GHashTable *blobs, json_object *descriptor, GError **error) {
    const char *digest = as_text(member(descriptor, "digest"));
    if (!text_is_digest(digest)) {
        error_format(error, ERROR_INVALID, "a manifest names a part without a SHA-256 digest");
        return NULL;
    }
    const char *digits = digest + strlen(DIGEST_PREFIX);
    g_autofree char *in_layout = g_strconcat("blobs/sha256/", digits, NULL);
    g_autofree char *instance = g_strconcat(digits, ".manifest.json", NULL);
    for (const char *const *path = STRV(in_layout, digits, instance); *path; path++)
        if (g_hash_table_contains(blobs, *path))
            return g_hash_table_lookup(blobs, *path);
    error_format(error, ERROR_INVALID, "the blob %s is missing from it", digest);
    return NULL;
}

/* expected may be NULL. If there is a list of digests, the document's own goes to its front. */
static json_object *document_read(const Blob *blob, const char *what, const char *expected, GPtrArray *digests,
                                  GError **error) {
    g_autoptr(GString) text = blob ? blob_read(blob, what, error) : NULL;
    if (!text)
        return NULL;
    g_autofree char *digest = digest_of(text);
    if (expected && !str_equal(digest, expected)) {
        error_format(error, ERROR_INVALID, "%s does not match its digest %s: fetch the image again", what, expected);
        return NULL;
    }
    json_object *document = json_tokener_parse(text->str);
    if (!document)
        error_format(error, ERROR_INVALID, "%s is not valid JSON", what);
    if (digests)
        g_ptr_array_insert(digests, 0, g_steal_pointer(&digest));
    return document;
}

static json_object *described_read(GHashTable *blobs, json_object *descriptor, const char *what, GPtrArray *digests,
                                   GError **error) {
    return document_read(blob_described(blobs, descriptor, error), what, as_text(member(descriptor, "digest")), digests,
                         error);
}

static bool platform_fits(json_object *platform) {
    const char *system = as_text(member(platform, "os"));
    const char *architecture = as_text(member(platform, "architecture"));
    return (!system || !*system || str_equal(system, "linux")) &&
           (!architecture || !*architecture || str_equal(architecture, ARCHITECTURE));
}

static bool env_take(Manifest *manifest, json_object *env, GError **error) {
    size_t size = 0;
    for (size_t i = 0; i < length(env); i++) {
        const char *assignment = as_text(item(env, i));
        size += assignment ? strlen(assignment) : 0;
        if (size > IMAGE_ENV_LIMIT || i >= ASSIGNMENTS_LIMIT)
            return error_set(error, ERROR_LIMIT, "its environment is over the limit of %zu KiB or %d variables",
                             IMAGE_ENV_LIMIT >> 10, ASSIGNMENTS_LIMIT);
        if (assignment && assignment_check(assignment, NULL))
            assignments_set(manifest->env, assignment);
    }
    return true;
}

/* layers has descriptors, or in the old form of `docker save`, paths. */
static bool config_take(Manifest *manifest, GHashTable *blobs, json_object *config, json_object *layers,
                        GError **error) {
    json_object *plain = member(member(config, "rootfs"), "diff_ids");
    if (!platform_fits(config))
        return error_set(error, ERROR_UNSUPPORTED, "it is for another platform: this machine is linux/" ARCHITECTURE);
    if (length(layers) > IMAGE_LAYERS_LIMIT)
        return error_set(error, ERROR_LIMIT, "it has more than %d layers, which is the limit", IMAGE_LAYERS_LIMIT);
    if (length(layers) != length(plain))
        return error_set(error, ERROR_INVALID, "its manifest has %zu layers, and its config %zu", length(layers),
                         length(plain));
    for (size_t i = 0; i < length(layers); i++) {
        json_object *entry = item(layers, i);
        const Blob *blob =
            as_text(entry) ? blob_named(blobs, as_text(entry), error) : blob_described(blobs, entry, error);
        if (!blob)
            return false;
        if (!text_is_digest(as_text(item(plain, i))))
            return error_set(error, ERROR_INVALID, "its config names a layer without a SHA-256 digest");
        Layer layer = {blob, g_strdup(as_text(member(entry, "digest"))), g_strdup(as_text(item(plain, i)))};
        g_ptr_array_add(manifest->layers, g_memdup2(&layer, sizeof layer));
    }
    json_object *settings = member(config, "config");
    string_set(&manifest->user, as_text(member(settings, "User")));
    string_set(&manifest->workdir, as_text(member(settings, "WorkingDir")));
    string_set(&manifest->devcontainer, as_text(member(member(settings, "Labels"), "devcontainer.metadata")));
    return env_take(manifest, member(settings, "Env"), error);
}

/* A source may spell a tag alone, or with the registry that the name leaves out. */
static bool tag_fits(const char *tag, const char *name) {
    g_autofree char *ending = g_strconcat("/", name, NULL);
    const char *colon = strrchr(name, ':');
    return tag && (str_equal(tag, name) || g_str_has_suffix(tag, ending) || (colon && str_equal(tag, colon + 1)));
}

static bool several_refuse(const char *tag, GError **error) {
    g_autofree char *shown = text_quote(tag ? tag : "NAME:TAG");
    return error_set(error, ERROR_INVALID, "it holds several images: choose one by giving its tag as the name, like %s",
                     shown);
}

static const char *entry_tag(json_object *entry) {
    const char *whole = as_text(member(member(entry, "annotations"), "io.containerd.image.name"));
    return whole ? whole : as_text(member(member(entry, "annotations"), "org.opencontainers.image.ref.name"));
}

/* An index often lists platforms whose blobs were not copied. */
static json_object *index_choose(json_object *entries, GHashTable *blobs, const char *name, GError **error) {
    g_autoptr(GError) absent = NULL;
    json_object *first = NULL;
    bool several = false;
    for (size_t i = 0; i < length(entries); i++) {
        json_object *entry = item(entries, i);
        if (!platform_fits(member(entry, "platform")))
            continue;
        if (tag_fits(entry_tag(entry), name))
            return entry;
        if (!blob_described(blobs, entry, absent ? NULL : &absent))
            continue;
        first = first ? first : entry;
        several = several || (entry_tag(entry) && !str_equal(entry_tag(entry), entry_tag(first)) &&
                              !json_object_equal(member(entry, "digest"), member(first, "digest")));
    }
    if (several)
        several_refuse(entry_tag(first), error);
    else if (!first && absent)
        g_propagate_error(error, g_steal_pointer(&absent));
    else if (!first)
        error_format(error, ERROR_UNSUPPORTED, "it has no image for this machine, which is linux/" ARCHITECTURE);
    return several ? NULL : first;
}

static bool index_follow(Manifest *manifest, GHashTable *blobs, json_object *top, const char *name, GError **error) {
    g_autoptr(json_object) document = json_object_get(top);
    while (member(document, "manifests")) {
        if (manifest->digests->len >= IMAGE_DIGESTS_LIMIT)
            return error_set(error, ERROR_LIMIT, "its indexes are nested more than %d deep", IMAGE_DIGESTS_LIMIT);
        json_object *entry = index_choose(member(document, "manifests"), blobs, name, error);
        json_object *next = entry ? described_read(blobs, entry, "its manifest", manifest->digests, error) : NULL;
        json_object_put(document);
        if (!(document = next))
            return false;
    }
    if (!member(document, "config") || manifest->digests->len == 0)
        return error_set(error, ERROR_UNSUPPORTED, "its manifest is neither OCI's nor Docker's schema 2");
    g_autoptr(json_object) config = described_read(blobs, member(document, "config"), "its config", NULL, error);
    if (!config)
        return false;
    return config_take(manifest, blobs, config, member(document, "layers"), error);
}

/* The config's file is named after its digest: DIGITS.json, sha256:DIGITS or blobs/sha256/DIGITS. */
static char *saved_digest(const char *path) {
    g_autofree char *base = g_path_get_basename(path ? path : "");
    base[strcspn(base, ".")] = '\0';
    g_autofree char *digest = g_strconcat(g_str_has_prefix(base, DIGEST_PREFIX) ? "" : DIGEST_PREFIX, base, NULL);
    return text_is_digest(digest) ? g_steal_pointer(&digest) : NULL;
}

/* This form has no manifest to take a digest of, so the config's stands in: Docker's image ID. */
static bool saved_follow(Manifest *manifest, GHashTable *blobs, json_object *images, const char *name, GError **error) {
    json_object *chosen = length(images) == 1 ? item(images, 0) : NULL;
    for (size_t i = 0; i < length(images); i++)
        for (size_t j = 0; j < length(member(item(images, i), "RepoTags")); j++)
            if (tag_fits(as_text(item(member(item(images, i), "RepoTags"), j)), name))
                chosen = item(images, i);
    if (!chosen)
        return several_refuse(as_text(item(member(item(images, 0), "RepoTags"), 0)), error);
    const char *path = as_text(member(chosen, "Config"));
    g_autofree char *expected = saved_digest(path);
    g_ptr_array_set_size(manifest->digests, 0);
    g_autoptr(json_object) config =
        document_read(blob_named(blobs, path, error), "its config", expected, manifest->digests, error);
    if (!config)
        return false;
    return config_take(manifest, blobs, config, member(chosen, "Layers"), error);
}

bool manifest_read(Manifest *manifest, GHashTable *blobs, const char *name, GError **error) {
    if (g_hash_table_contains(blobs, "oci-layout")) {
        g_autoptr(json_object) index =
            document_read(blob_named(blobs, "index.json", error), "index.json", NULL, NULL, error);
        /* Some releases of Docker leave the index empty for an image without a tag. */
        if (!index || length(member(index, "manifests")) > 0 || !g_hash_table_contains(blobs, "manifest.json"))
            return index && index_follow(manifest, blobs, index, name, error);
    }
    g_autoptr(json_object) top =
        document_read(blob_named(blobs, "manifest.json", error), "manifest.json", NULL, manifest->digests, error);
    if (!top)
        return false;
    return (length(top) > 0 ? saved_follow : index_follow)(manifest, blobs, top, name, error);
}
