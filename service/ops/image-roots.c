#include "service/ops/image-roots.h"

#include "service/ops/planner.h"
#include "service/ops/snapshot.h"
#include "service/policy/admission.h"
#include "service/storage/id-blocks.h"
#include "service/storage/images.h"

static bool image_goes_by(GVariant *image, uid_t owner, const char *reference) {
    g_autoptr(GVariant) named = reference ? image_find(owner, reference, NULL) : NULL;
    g_auto(GStrv) digests = dict_strings(image, "digests");
    const char *pinned = reference ? strstr(reference, "sha256:") : NULL;
    return str_equal(reference, dict_string(image, "name")) ||
           (pinned && g_strv_contains((const char *const *)digests, pinned)) ||
           (named && str_equal(dict_string(named, "digest"), dict_string(image, "digest")));
}

bool root_goes_by(const Sandbox *sandbox, const char *reference) {
    GVariant *image = sandbox->record->image;
    return image_goes_by(image, sandbox->owner, reference);
}

/* A home that was saved with a root brings that root. Without an image, the dictionary is empty. */
static GVariant *image_choose(uid_t owner, GVariant *wants, GError **error) {
    const char *reference = dict_string(wants, "image");
    const char *home = dict_string(wants, "home");
    g_autoptr(GVariant) saved = home ? home_find(owner, home, error) : NULL;
    g_autoptr(GVariant) kept = dict_child(saved, "image");
    if (home && !saved)
        return NULL;
    if (dict_has(saved, "image") && reference && !image_goes_by(kept, owner, reference)) {
        error_format(error, ERROR_CONFLICT, "the home '%s' was saved with a root of the image %s: name no other image",
                     home, dict_string(kept, "name"));
        return NULL;
    }
    if (dict_has(saved, "image") || !reference)
        return g_steal_pointer(&kept);
    g_autoptr(GVariant) image = image_find(owner, reference, error);
    g_autoptr(GVariant) layers = image ? g_variant_lookup_value(image, "layers", NULL) : NULL;
    return image ? g_variant_ref_sink(dict_with(image, "seed", layers, NULL)) : NULL;
}

GVariant *root_complete_plan(const Caller *caller, GVariant *options, GVariant *first, GError **error) {
    if (!dict_has(first, "wants"))
        return g_variant_ref(first);
    g_autoptr(GVariant) wants = dict_child(first, "wants");
    g_autoptr(GVariant) image = image_choose(caller->uid, wants, error);
    bool own_root = dict_has(image, "digest");
    guint32 block = own_root && image_admit(image, error) ? block_of(caller->uid, error) : 0;
    if (!image || (own_root && !block))
        return NULL;
    g_autoptr(GVariant) informed = g_variant_ref_sink(dict_with(options, "image-facts", image, NULL));
    g_autoptr(GVariant) planned = planner_ask("plan", caller, informed, false, error);
    g_autoptr(GVariant) user = dict_child(planned, "user");
    if (!planned || !own_root)
        return g_steal_pointer(&planned);
    return g_variant_ref_sink(
        dict_with(planned, "image", image, "user", dict_with(user, "block", value_number(block), NULL), NULL));
}

GVariant *root_facts(const Sandbox *sandbox) {
    return sandbox->record->image ? sandbox->record->image : dict_new(NULL);
}
