#include "service/bus/images.h"

#include "service/ops/image-export.h"
#include "service/ops/image-import.h"
#include "service/storage/images.h"

static int caller_left(sd_bus_track *track, void *operation) {
    operation_cancel(operation);
    return 1;
}

GVariant *manager_import_image(Call *call, GError **error) {
    const char *name = g_variant_get_string(call->first, NULL);
    Request request = gate_request(call);
    if (!import_admit(name, &request, error))
        return NULL;
    if (dict_flag(call->options, "dry-run"))
        return g_variant_new("(@a{sv})", dict_new(NULL));
    Operation operation = {.kind = "import", .phase = g_strdup("preparing"), .worker = -1};
    sd_bus_track *track = NULL;
    int r = sd_bus_track_new(sd_bus_message_get_bus(call->message), &track, caller_left, &operation);
    if (r < 0 || (r = sd_bus_track_add_sender(track, call->message)) < 0)
        error_format(error, ERROR_CANCELLED, "cannot follow your connection: %s", strerror(-r));
    g_autoptr(GVariant) image = r < 0 ? NULL : import_run(name, &request, &operation, error);
    sd_bus_track_unref(track);
    g_free(operation.phase);
    return image ? g_variant_new("(@a{sv})", image_describe(image)) : NULL;
}

GVariant *manager_export_image(Call *call, GError **error) {
    Request request = gate_request(call);
    return reply_if(image_export(g_variant_get_string(call->first, NULL), &request, error));
}

GVariant *manager_list_imports(Call *call, GError **error) {
    return g_variant_new("(@aa{sv})", imports_describe(call->caller.uid));
}

GVariant *manager_list_images(Call *call, GError **error) {
    return g_variant_new("(@aa{sv})", images_describe(call->caller.uid));
}

GVariant *manager_remove_image(Call *call, GError **error) {
    return reply_if(image_remove(call->caller.uid, g_variant_get_string(call->first, NULL), error));
}
