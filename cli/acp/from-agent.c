#include "cli/acp/from-agent.h"

#include "cli/acp/folders.h"
#include "cli/acp/shape.h"
#include "common/base/text.h"
#include "common/client/print.h"

#define QUESTIONS_LIMIT 32
/* Of each ID that we keep while a question is open. */
#define ID_LIMIT 4096

static bool tool_call_is_asked(const Relay *relay, json_object *update) {
    json_object *id = json_object_object_get(update, "toolCallId");
    for (unsigned i = 0; id && i < relay->to_editor->len; i++)
        if (json_object_equal(json_object_object_get(((Call *)relay->to_editor->pdata[i])->params, "toolCallId"), id))
            return true;
    return false;
}

static void notification_pass(Relay *relay, const char *method, json_object *params) {
    json_object *update = json_object_object_get(params, "update");
    if (str_equal(method, "$/cancel_request")) {
        calls_cancel(relay->to_editor, params, &relay->editor);
        return;
    }
    json_object *gap = display_follow(&relay->display, params);
    if (gap)
        rpc_notify(&relay->editor, method, gap);
    /* Or it could take the mark off a question that is on the screen. */
    if (tool_call_is_asked(relay, update))
        display_mark_tool_call(&relay->display, update);
    rpc_notify(&relay->editor, method, json_object_get(params));
}

static bool id_is_short(json_object *id) {
    return json_object_get_string_len(id) <= ID_LIMIT;
}

/* A form may belong to one of the editor's requests, which the agent knows by our number. */
static void form_settle(const Relay *relay, json_object *params) {
    const Call *cause = calls_find_number(relay->to_agent, json_object_object_get(params, "requestId"));
    json_object_object_del(params, "requestId");
    if (cause && cause->id)
        json_object_object_add(params, "requestId", json_object_get(cause->id));
    display_mark(params, "message");
    json_object *schema = json_object_object_get(params, "requestedSchema");
    if (member_string(schema, "title"))
        display_mark(schema, "title");
}

static void question_pass(Relay *relay, const Method *method, json_object *id, json_object *params) {
    json_object *tool_call = json_object_object_get(params, "toolCall");
    if (relay->to_editor->len >= QUESTIONS_LIMIT) {
        rpc_refuse(&relay->adapter->rpc, id, RPC_INTERNAL_ERROR,
                   "at most " G_STRINGIFY(QUESTIONS_LIMIT) " questions can be open: wait for an answer");
        return;
    }
    if (!id_is_short(id) || !id_is_short(json_object_object_get(params, "sessionId")) ||
        !id_is_short(json_object_object_get(tool_call, "toolCallId"))) {
        rpc_refuse(&relay->adapter->rpc, id, RPC_INVALID_PARAMS,
                   "an ID can have at most " G_STRINGIFY(ID_LIMIT) " bytes");
        return;
    }
    if (tool_call)
        display_mark_tool_call(&relay->display, tool_call);
    else
        form_settle(relay, params);
    relay_ask_editor(relay, call_new(id, method, json_object_get(params)));
}

static void request_handle(void *data, const char *name, json_object *id, json_object *given) {
    Relay *relay = data;
    const Method *method = relay->has_project && relay->greeting ? method_of_agent(name, id != NULL) : NULL;
    g_autoptr(json_object) params = method ? shape_from_agent(method->params, given, relay_workspace(relay)) : NULL;
    if (params && id)
        question_pass(relay, method, id, params);
    else if (params)
        notification_pass(relay, name, params);
    else if (id && method)
        rpc_refuse(&relay->adapter->rpc, id, RPC_INVALID_PARAMS, "these params do not pass out of the sandbox");
    else if (id)
        rpc_refuse(&relay->adapter->rpc, id, RPC_UNKNOWN_METHOD,
                   "this method does not pass out of the sandbox: use your own tools for files and commands");
}

static void sign_in_advise(const Relay *relay, json_object *failure) {
    const Launch *launch = relay->adapter->launch;
    const char *secret = agent_word(&launch->agent, AGENT_SECRET);
    g_autofree char *command = text_command(
        STRV("sandboxctl", "agent", launch->agent.name, dict_string(launch->sandbox, "name"), "--sign-in"));
    g_autofree char *storing =
        secret ? g_strdup_printf(", or store a key with `sandboxctl secret set %s`", secret) : NULL;
    g_autofree char *advice = g_strdup_printf("in a terminal, sign in with `%s`%s; then start the agent again", command,
                                              secret ? storing : "");
    g_autofree char *message = g_strconcat(member_string(failure, "message"), ": ", advice, NULL);
    print_message("%s", advice);
    member_set_string(failure, "message", message);
}

static void failure_pass(Relay *relay, const Call *call, json_object *given) {
    json_object *failure = shape_from_agent("Error", given, NULL);
    if (!failure) {
        rpc_refuse(&relay->editor, call->id, RPC_INTERNAL_ERROR, "the agent's answer is not valid ACP 1");
        return;
    }
    if (relay->has_project && json_object_get_int(json_object_object_get(failure, "code")) == ACP_AUTH_REQUIRED)
        sign_in_advise(relay, failure);
    rpc_fail(&relay->editor, call->id, failure);
}

/* If a step fails, the calls that were held get the adapter's own errors. */
static void replay_continue(Relay *relay, const Call *call, json_object *failure) {
    const char *reason = member_string(failure, "message");
    if (failure)
        print_message("the agent refused %s: %.500s", call->method->name, reason ? reason : "it gave no reason");
    relay->is_replaying = relay->auth != NULL;
    if (relay->auth)
        relay_ask_agent(relay, call_new(NULL, method_of_editor("authenticate", true), g_steal_pointer(&relay->auth)));
}

static bool mode_is_offered(json_object *opened, const char *mode) {
    json_object *modes = json_object_object_get(json_object_object_get(opened, "modes"), "availableModes");
    for (size_t i = 0; mode && i < array_length(modes); i++)
        if (str_equal(member_string(json_object_array_get_idx(modes, i), "id"), mode))
            return true;
    return false;
}

static void mode_record(json_object *opened, const char *mode) {
    json_object *options = json_object_object_get(opened, "configOptions");
    member_set_string(json_object_object_get(opened, "modes"), "currentModeId", mode);
    for (size_t i = 0; i < array_length(options); i++)
        if (str_equal(member_string(json_object_array_get_idx(options, i), "category"), "mode"))
            member_set_string(json_object_array_get_idx(options, i), "currentValue", mode);
}

static const char *mode_wanted(const Relay *relay) {
    return agent_word(&relay->adapter->launch->agent, AGENT_ACP_MODE);
}

/* The editor learns of the session once it has its mode. */
static void mode_request(Relay *relay, const Call *call, json_object *opened) {
    json_object *params = object_new("sessionId", json_object_get(json_object_object_get(opened, "sessionId")),
                                     "modeId", json_object_new_string(mode_wanted(relay)), NULL);
    Call *setting = call_new(call->id, method_of_editor("session/set_mode", true), params);
    setting->opened = json_object_get(opened);
    relay_ask_agent(relay, setting);
}

static void result_pass(Relay *relay, const Call *call, json_object *result) {
    const char *method = call->method->name;
    const char *session = member_string(member_exists(result, "sessionId") ? result : call->params, "sessionId");
    if (str_equal(method, "session/list"))
        sessions_keep_within(result, relay->folders);
    rpc_answer(&relay->editor, call->id, json_object_get(result));
    if (call->opened || g_strv_contains(STRV("session/new", "session/load", "session/resume"), method))
        prompts_use_session(&relay->prompts, session);
    if (g_strv_contains(STRV("session/close", "session/delete"), method))
        prompts_forget_session(&relay->prompts, session);
}

static json_object *result_check(const Relay *relay, const Method *method, json_object *given) {
    g_autoptr(json_object) result = shape_from_agent(method->result, given, relay_workspace(relay));
    json_object *version = json_object_object_get(result, "protocolVersion");
    return !version || json_object_get_int(version) == ACP_VERSION ? g_steal_pointer(&result) : NULL;
}

static void answer_handle(void *data, json_object *id, json_object *given, json_object *failure) {
    Relay *relay = data;
    g_autoptr(Call) call = calls_take(relay->to_agent, id);
    if (!call)
        return;
    g_autoptr(json_object) result = failure ? NULL : result_check(relay, call->method, given);
    if (call->opened && result)
        mode_record(call->opened, mode_wanted(relay));
    if (!call->id)
        replay_continue(relay, call, failure);
    else if (call->opened)
        result_pass(relay, call, call->opened);
    else if (!result)
        failure_pass(relay, call, failure);
    else if (str_equal(call->method->name, "session/new") && mode_is_offered(result, mode_wanted(relay)))
        mode_request(relay, call, result);
    else
        result_pass(relay, call, result);
}

const RpcRole AGENT_ROLE = {request_handle, answer_handle, ACP_MESSAGE_MIB, .is_untrusted = true};
