#include "service/storage/images.h"

#include "common/protocol/image.h"
#include "service/model/audit.h"
#include "service/storage/layers.h"

#define NAME_KEY "image-"
/* This pin keeps nothing. It finds the layer for as long as another name or a sandbox does. */
#define DIGEST_KEY "unpacked-"

static GVariant *pin_under(uid_t owner, const char *prefix, const char *name) {
    g_autofree char *key = g_strconcat(prefix, name, NULL);
    return pin_get(owner, key);
}

static GPtrArray *images_of(uid_t owner) {
    g_autoptr(GPtrArray) keys = pin_keys(owner);
    GPtrArray *images = dicts_new();
    for (const char *const *key = list_strv(keys); *key; key++) {
        GVariant *image = g_str_has_prefix(*key, NAME_KEY) ? pin_get(owner, *key) : NULL;
        if (image)
            g_ptr_array_add(images, image);
    }
    return images;
}

static GVariant *image_with_digest(uid_t owner, const char *digest) {
    g_autoptr(GPtrArray) images = images_of(owner);
    for (unsigned i = 0; i < images->len; i++) {
        g_auto(GStrv) digests = dict_strings(images->pdata[i], "digests");
        if (g_strv_contains((const char *const *)digests, digest))
            return g_variant_ref(images->pdata[i]);
    }
    return NULL;
}

GVariant *image_find(uid_t owner, const char *reference, GError **error) {
    if (!image_name_check(reference, error))
        return NULL;
    const char *digest = image_name_digest(reference);
    GVariant *image = digest ? image_with_digest(owner, digest) : pin_under(owner, NAME_KEY, reference);
    if (!image)
        error_format(error, ERROR_NOT_FOUND,
                     "you have no image '%s': get it with `sandboxctl image pull %s%s`, or `sandboxctl image import`",
                     reference, digest == reference ? "REPOSITORY@" : "", reference);
    return image;
}

GVariant *image_layers_find(uid_t owner, const char *digest) {
    g_autoptr(GVariant) pin = pin_under(owner, DIGEST_KEY, digest);
    return pin ? g_variant_lookup_value(pin, "layers", G_VARIANT_TYPE_STRING_ARRAY) : NULL;
}

static void change_audit(uid_t owner, GVariant *image, const char *action, const char *verb) {
    const char *name = dict_string(image, "name");
    const char *digest = dict_string(image, "digest");
    audit_user(owner, EVENT_IMAGE,
               dict_new("image", value_text(name), "digest", value_text(digest), "action", value_text(action), NULL),
               "%s the image %s (%s)", verb, name, digest);
}

bool image_store(uid_t owner, GVariant *image, GError **error) {
    g_autofree char *by_name = g_strconcat(NAME_KEY, dict_string(image, "name"), NULL);
    g_autofree char *by_digest = g_strconcat(DIGEST_KEY, dict_string(image, "digest"), NULL);
    g_autoptr(GVariant) layers = g_variant_lookup_value(image, "layers", NULL);
    if (!pin_set(owner, by_digest, dict_new("layers", layers, "expires", value_number(0), NULL), error) ||
        !pin_set(owner, by_name, image, error))
        return false;
    change_audit(owner, image, "import", "imported");
    return true;
}

bool image_remove(uid_t owner, const char *name, GError **error) {
    g_autofree char *key = g_strconcat(NAME_KEY, name, NULL);
    g_autoptr(GVariant) image = pin_get(owner, key);
    if (!image_name_check(name, error))
        return false;
    if (!image)
        return error_set(error, ERROR_NOT_FOUND, "you have no image named '%s': `sandboxctl image list` shows yours",
                         name);
    if (!pin_set(owner, key, NULL, error))
        return false;
    change_audit(owner, image, "remove", "removed");
    layers_collect(owner);
    return true;
}

GVariant *image_describe(GVariant *image) {
    return dict_without(image, STRV("layers", "expires"));
}

GVariant *images_describe(uid_t owner) {
    g_autoptr(GPtrArray) images = images_of(owner);
    g_autoptr(GPtrArray) descriptions = dicts_new();
    for (unsigned i = 0; i < images->len; i++)
        dicts_add(descriptions, image_describe(images->pdata[i]));
    return dicts_pack(descriptions);
}
