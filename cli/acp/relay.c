#include "cli/acp/relay.h"

#include "cli/acp/folders.h"

Call *call_new(json_object *id, const Method *method, json_object *params) {
    return g_memdup2(&(Call){.id = json_object_get(id), .method = method, .params = params}, sizeof(Call));
}

void call_release(Call *call) {
    json_object_put(call->id);
    json_object_put(call->params);
    json_object_put(call->opened);
    g_free(call);
}

static GPtrArray *calls_new(void) {
    return g_ptr_array_new_with_free_func((GDestroyNotify)call_release);
}

void relay_init(Relay *relay, const Arguments *arguments) {
    *relay = (Relay){arguments, .folders = list_new(), .held = calls_new(), .to_agent = calls_new(),
                     .to_editor = calls_new()};
    display_init(&relay->display);
    prompts_init(&relay->prompts, &relay->editor, &relay->last_number);
}

void relay_clear(Relay *relay) {
    prompts_clear(&relay->prompts);
    display_clear(&relay->display);
    g_ptr_array_unref(relay->to_editor);
    g_ptr_array_unref(relay->to_agent);
    g_ptr_array_unref(relay->held);
    g_ptr_array_unref(relay->folders);
    json_object_put(relay->auth);
    json_object_put(relay->greeting);
    g_clear_pointer(&relay->adapter, adapter_free);
    if (relay->editor.role)
        rpc_clear(&relay->editor);
}

const char *relay_workspace(const Relay *relay) {
    GVariant *sandbox = relay->adapter->launch->sandbox;
    return sandbox_has_project(sandbox) ? dict_string(sandbox, "workspace") : NULL;
}

/* A request may be large and stay open for long, so only what says whom it concerns is kept. */
static void call_send(Relay *relay, Call *call, Rpc *receiver, GPtrArray *calls) {
    json_object *session = json_object_object_get(call->params, "sessionId");
    json_object *tool = json_object_object_get(json_object_object_get(call->params, "toolCall"), "toolCallId");
    json_object *kept = object_new("sessionId", json_object_get(session), "toolCallId", json_object_get(tool), NULL);
    call->number = ++relay->last_number;
    rpc_ask(receiver, call->number, call->method->name, call->params);
    call->params = kept;
    g_ptr_array_add(calls, call);
}

void relay_ask_agent(Relay *relay, Call *call) {
    call_send(relay, call, &relay->adapter->rpc, relay->to_agent);
}

void relay_ask_editor(Relay *relay, Call *call) {
    call_send(relay, call, &relay->editor, relay->to_editor);
}

Call *calls_find_id(GPtrArray *calls, json_object *id) {
    for (unsigned i = 0; id && i < calls->len; i++)
        if (json_object_equal(((Call *)calls->pdata[i])->id, id))
            return calls->pdata[i];
    return NULL;
}

Call *calls_find_number(GPtrArray *calls, json_object *number) {
    for (unsigned i = 0; json_object_is_type(number, json_type_int) && i < calls->len; i++)
        if (((Call *)calls->pdata[i])->number == json_object_get_int64(number))
            return calls->pdata[i];
    return NULL;
}

Call *calls_take(GPtrArray *calls, json_object *number) {
    unsigned index = 0;
    if (!g_ptr_array_find(calls, calls_find_number(calls, number), &index))
        return NULL;
    return g_ptr_array_steal_index(calls, index);
}

void calls_cancel(GPtrArray *calls, json_object *params, Rpc *receiver) {
    const Call *call = calls_find_id(calls, json_object_object_get(params, "requestId"));
    if (call)
        rpc_notify(receiver, "$/cancel_request", object_new("requestId", json_object_new_int64(call->number), NULL));
}
