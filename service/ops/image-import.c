#include "service/ops/image-import.h"

#include "common/base/text.h"
#include "common/protocol/image.h"
#include "service/model/workers.h"
#include "service/policy/admission.h"
#include "service/storage/disk.h"
#include "service/storage/id-blocks.h"
#include "service/storage/images.h"
#include "service/storage/layers.h"

/* A user's imports take turns, so that each knows how much room is left. */
typedef struct {
    FiberLock turn;
    const char *name;
    Operation *operation;
} Importer;

static Importer *importer_of(uid_t owner) {
    static GHashTable *importers;
    importers = importers ? importers : g_hash_table_new(NULL, NULL);
    Importer *importer = g_hash_table_lookup(importers, GUINT_TO_POINTER(owner));
    if (!importer)
        g_hash_table_insert(importers, GUINT_TO_POINTER(owner), importer = g_new0(Importer, 1));
    return importer;
}

GVariant *imports_describe(uid_t owner) {
    const Importer *importer = importer_of(owner);
    g_autoptr(GPtrArray) imports = dicts_new();
    const Operation *operation = importer->operation;
    if (operation)
        dicts_add(imports, dict_new("name", value_text(importer->name), "phase", value_text(operation->phase), "done",
                                    value_number(operation->done), "total", value_number(operation->total), NULL));
    return dicts_pack(imports);
}

bool import_admit(const char *name, const Request *request, GError **error) {
    if (request->caller->uid == 0)
        return error_set(error, ERROR_DENIED, "root cannot use an image: run this as an ordinary user");
    if (!image_name_check(name, error))
        return false;
    if (!images_admit_any(error))
        return false;
    return request_authorize(request, ACTION_CREATE, error);
}

static bool report_is_sound(GStrv digests, GStrv env, GStrv apt) {
    g_autofree char *all = g_strjoinv("", env);
    bool sound = digests[0] && g_strv_length(digests) <= IMAGE_DIGESTS_LIMIT && strlen(all) <= IMAGE_ENV_LIMIT &&
                 assignments_check((const char *const *)env, NULL) && g_strv_length(apt) <= IMAGE_APT_LIMIT;
    for (; sound && *digests; digests++)
        sound = text_is_digest(*digests);
    for (; sound && *apt; apt++) {
        g_autofree char *settled = image_rule_settle(*apt);
        sound = str_equal(settled, *apt);
    }
    return sound;
}

static GVariant *detail_take(GVariant *report, const char *key, size_t limit) {
    const char *text = dict_string(report, key);
    return value_text(text && strlen(text) <= limit ? text : NULL);
}

/* The image may have taken the worker over, so nothing is copied from its report unchecked. */
static GVariant *image_build(const char *name, const char *layer, GVariant *report, GError **error) {
    g_auto(GStrv) digests = dict_strings(report, "digests");
    g_auto(GStrv) env = dict_strings(report, "env");
    g_auto(GStrv) apt = dict_strings(report, "apt");
    const char *promised = image_name_digest(name);
    if (!report_is_sound(digests, env, apt))
        error_format(error, ERROR_FAILED, "the unpacker's account of the image is malformed");
    else if (dict_number(report, "files") == 0)
        error_format(error, ERROR_INVALID, "cannot import the image: it has no files");
    else if (promised && !g_strv_contains((const char *const *)digests, promised))
        error_format(error, ERROR_INVALID, "the image's digest is %s, not the one in its name", digests[0]);
    else
        return g_variant_ref_sink(
            dict_new("name", value_text(name), "digest", value_text(digests[0]), "digests",
                     value_texts((const char *const *)digests), "layers", value_texts(STRV(layer)), "env",
                     value_bytes_list((const char *const *)env), "shell",
                     value_text(str_equal(dict_string(report, "shell"), "/bin/bash") ? "/bin/bash" : "/bin/sh"), "apt",
                     value_texts((const char *const *)apt), "size",
                     value_number(MIN(dict_number(report, "size"), IMAGE_SIZE_LIMIT)), "files",
                     value_number(MIN(dict_number(report, "files"), IMAGE_FILES_LIMIT)), "created",
                     value_number((guint64)(g_get_real_time() / SECONDS)), "expires", value_number(PIN_FOREVER), "user",
                     detail_take(report, "user", IMAGE_NAME_LIMIT), "workdir", detail_take(report, "workdir", PATH_MAX),
                     "devcontainer", detail_take(report, "devcontainer", IMAGE_LABEL_LIMIT), NULL));
    return NULL;
}

static GVariant *layer_unpack(const char *name, const char *layer, const Request *request, Operation *operation,
                              GError **error) {
    uid_t owner = request->caller->uid;
    guint32 block = block_of(owner, error);
    if (!block)
        return NULL;
    g_autofree char *target = layer_path(owner, layer);
    GVariant *details =
        dict_new("uid", value_number(owner), "groups", request->caller->groups, "block", value_number(block), "name",
                 value_text(name), "source", value_bytes(dict_string(request->options, "source")), "target",
                 value_bytes(target), "room", value_number(disk_user_room(owner)), NULL);
    return workers_run(
        &(Job){.name = "import", .user = owner, .request = details, .program = "sandbox-image", .operation = operation},
        error);
}

static GVariant *image_keep(uid_t owner, GVariant *unpacked, Operation *operation, GError **error) {
    g_autoptr(GVariant) earlier = image_layers_find(owner, dict_string(unpacked, "digest"));
    g_autoptr(GVariant) image = g_variant_ref_sink(dict_with(unpacked, "layers", earlier, NULL));
    g_autoptr(GVariant) phase = g_variant_ref_sink(dict_new("phase", value_text("saving"), NULL));
    operation_progress(operation, phase);
    if (!image_admit(image, error) || (!earlier && !layers_sync(owner, error)))
        return NULL;
    if (operation->cancelled)
        error_format(error, ERROR_CANCELLED, "the import was cancelled");
    return !operation->cancelled && image_store(owner, image, error) ? g_steal_pointer(&image) : NULL;
}

static GVariant *import_perform(const char *name, const Request *request, Operation *operation, GError **error) {
    uid_t owner = request->caller->uid;
    g_autoptr(LayerHold) hold = layers_hold(owner);
    g_autofree char *layer = layer_name_new();
    /* When the hold ends, this takes a failed or duplicate layer, and that of an image which has lost its name. */
    layers_collect(owner);
    g_autoptr(GVariant) report = layer_unpack(name, layer, request, operation, error);
    g_autoptr(GVariant) unpacked = report ? image_build(name, layer, report, error) : NULL;
    g_autoptr(GVariant) image = unpacked ? image_keep(owner, unpacked, operation, error) : NULL;
    const char *notice =
        dict_has(report, "shell") ? NULL : "the image has no /bin/sh, so a sandbox can only run its programs directly";
    return image ? g_variant_ref_sink(dict_with(image, "notices", value_texts(STRV(notice)), NULL)) : NULL;
}

GVariant *import_run(const char *name, const Request *request, Operation *operation, GError **error) {
    const char *source = dict_string(request->options, "source");
    if (!source || source[0] != '/') {
        error_format(error, ERROR_INVALID, "the option 'source' must be an absolute path");
        return NULL;
    }
    Importer *importer = importer_of(request->caller->uid);
    g_autoptr(FiberLock) held = fiber_lock(&importer->turn);
    importer->name = name;
    importer->operation = operation;
    GVariant *image = import_perform(name, request, operation, error);
    importer->operation = NULL;
    return image;
}
