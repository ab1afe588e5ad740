#include "cli/mcp/subscriptions.h"

#include "cli/mcp/revision.h"

#define SUBSCRIPTIONS_LIMIT 32
#define META_SUBSCRIPTION META_PREFIX "subscriptionId"

static void id_free(void *id) {
    json_object_put(id);
}

GPtrArray *subscriptions_new(void) {
    return g_ptr_array_new_with_free_func(id_free);
}

static void acknowledgement_send(Rpc *rpc, json_object *id) {
    json_object *params = json_object_new_object();
    json_object *meta = json_object_new_object();
    json_object_object_add(meta, META_SUBSCRIPTION, json_object_get(id));
    json_object_object_add(params, "_meta", meta);
    json_object_object_add(params, "notifications", json_object_new_object());
    rpc_notify(rpc, "notifications/subscriptions/acknowledged", params);
}

void subscriptions_open(GPtrArray *subscriptions, Rpc *rpc, json_object *id, json_object *params) {
    if (!json_object_is_type(json_object_object_get(params, "notifications"), json_type_object)) {
        rpc_refuse(rpc, id, RPC_INVALID_PARAMS, "params needs the object notifications");
        return;
    }
    if (subscriptions->len >= SUBSCRIPTIONS_LIMIT) {
        rpc_refuse(rpc, id, RPC_INTERNAL_ERROR,
                   "at most " G_STRINGIFY(SUBSCRIPTIONS_LIMIT) " subscriptions can be open: cancel one");
        return;
    }
    g_ptr_array_add(subscriptions, json_object_get(id));
    acknowledgement_send(rpc, id);
}

void subscriptions_cancel(GPtrArray *subscriptions, json_object *id) {
    for (unsigned i = subscriptions->len; i-- > 0;)
        if (json_object_equal(subscriptions->pdata[i], id))
            g_ptr_array_remove_index(subscriptions, i);
}

void subscriptions_close(GPtrArray *subscriptions, Rpc *rpc) {
    for (unsigned i = 0; i < subscriptions->len; i++) {
        json_object *id = subscriptions->pdata[i];
        json_object *result = revision_result(ERA_MODERN, dict_new(NULL));
        json_object_object_add(json_object_object_get(result, "_meta"), META_SUBSCRIPTION, json_object_get(id));
        rpc_answer(rpc, id, result);
    }
    g_ptr_array_set_size(subscriptions, 0);
}
