#include "service/ops/image-export.h"

#include "service/model/workers.h"
#include "service/storage/id-blocks.h"
#include "service/storage/images.h"
#include "service/storage/layers.h"

#define PATIENCE (3000 * SECONDS)

bool image_export(const char *name, const Request *request, GError **error) {
    uid_t owner = request->caller->uid;
    const char *target = dict_string(request->options, "target");
    if (!target || target[0] != '/')
        return error_set(error, ERROR_INVALID, "the option 'target' must be an absolute path");
    if (!request_authorize(request, ACTION_CREATE, error))
        return false;
    g_autoptr(LayerHold) hold = layers_hold(owner);
    g_autoptr(GVariant) image = image_find(owner, name, error);
    g_auto(GStrv) layers = dict_strings(image, "layers");
    guint32 block = image ? block_of(owner, error) : 0;
    if (!block)
        return false;
    g_autofree char *source = layer_path(owner, layers[0]);
    GVariant *details =
        dict_new("uid", value_number(owner), "groups", request->caller->groups, "block", value_number(block), "source",
                 value_bytes(source), "target", value_bytes(target), NULL);
    Job job = {.name = "export", .user = owner, .request = details, .timeout = PATIENCE, .program = "sandbox-image"};
    g_autoptr(GVariant) reply = workers_run(&job, error);
    return reply != NULL;
}
