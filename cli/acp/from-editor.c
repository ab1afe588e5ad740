#include "cli/acp/from-editor.h"

#include "cli/acp/folders.h"
#include "cli/acp/from-agent.h"
#include "cli/acp/mcp-servers.h"
#include "cli/acp/shape.h"
#include "common/client/daemon.h"
#include "common/client/print.h"

static bool adapter_replace(Relay *relay, bool bare, GError **error) {
    Adapter *adapter = adapter_start(relay->arguments, bare, &AGENT_ROLE, relay, error);
    if (!adapter)
        return false;
    g_clear_pointer(&relay->adapter, adapter_free);
    relay->adapter = adapter;
    relay->has_project = !bare;
    if (bare)
        return true;
    if (relay_workspace(relay))
        list_add(relay->folders, relay_workspace(relay));
    print_message("%s runs in the sandbox '%s', which stays when this ends", agent_title(&adapter->launch->agent),
                  dict_string(adapter->launch->sandbox, "name"));
    return true;
}

bool editor_prepare(Relay *relay, GError **error) {
    const Arguments *arguments = relay->arguments;
    bool names_project = arguments->names->len > 1 || arguments_flag(arguments, OPTION_WORKSPACE) ||
                         arguments_flag(arguments, OPTION_NO_WORKSPACE);
    return adapter_replace(relay, !names_project, error);
}

/* From here on, we are `sandboxctl agent` in that folder. */
static bool project_start(Relay *relay, const char *cwd, GError **error) {
    if (!project_enter(cwd, error) || !adapter_replace(relay, false, error))
        return false;
    relay->is_replaying = true;
    relay_ask_agent(relay, call_new(NULL, method_of_editor("initialize", true), json_object_get(relay->greeting)));
    return true;
}

/* The agent uses its own files and shell, which are the sandbox's. */
static void greeting_complete(json_object *params) {
    json_object *capabilities = json_object_object_get(params, "clientCapabilities");
    if (!capabilities) {
        capabilities = json_object_new_object();
        json_object_object_add(params, "clientCapabilities", capabilities);
    }
    json_object_object_add(capabilities, "fs",
                           object_new("readTextFile", json_object_new_boolean(false), "writeTextFile",
                                      json_object_new_boolean(false), NULL));
    json_object_object_add(capabilities, "terminal", json_object_new_boolean(false));
    json_object_object_add(params, "protocolVersion", json_object_new_int(ACP_VERSION));
}

/* Sign-ins and sessions belong to a project's sandbox, so there are none yet. */
static void call_answer_early(Relay *relay, const Call *call) {
    const char *method = call->method->name;
    if (str_equal(method, "authenticate")) {
        json_object_put(relay->auth);
        relay->auth = json_object_get(call->params);
        rpc_answer(&relay->editor, call->id, json_object_new_object());
    } else if (str_equal(method, "auth/status")) {
        rpc_answer(&relay->editor, call->id, object_new("state", json_object_new_string("unknown"), NULL));
    } else if (str_equal(method, "session/list")) {
        rpc_answer(&relay->editor, call->id, object_new("sessions", json_object_new_array(), NULL));
    } else {
        rpc_refuse(&relay->editor, call->id, RPC_INVALID_REQUEST,
                   "no project has been named yet: open a session first, or give `sandboxctl acp` --workspace");
    }
}

/* The user may have shared more since the start. */
static bool call_settle(Relay *relay, const Call *call, GError **error) {
    Launch *launch = relay->adapter->launch;
    if (!json_object_object_get(call->params, "cwd"))
        return true;
    if (!launch_refresh(launch, error) || !folders_settle(call->params, launch->sandbox, error))
        return false;
    list_add_unique(relay->folders, member_string(call->params, "cwd"));
    mcp_servers_settle(call->params, launch);
    return true;
}

static void call_refuse(Relay *relay, const Call *call, const GError *error) {
    print_message("%s", error->message);
    rpc_refuse(&relay->editor, call->id, RPC_INVALID_PARAMS, error->message);
}

static void notification_pass(Relay *relay, const Call *call) {
    if (str_equal(call->method->name, "$/cancel_request"))
        calls_cancel(relay->to_agent, call->params, &relay->adapter->rpc);
    else if (relay->has_project)
        rpc_notify(&relay->adapter->rpc, call->method->name, json_object_get(call->params));
}

static void call_route(Relay *relay, Call *given) {
    g_autoptr(Call) call = given;
    g_autoptr(GError) error = NULL;
    const char *cwd = member_string(call->params, "cwd");
    bool is_greeting = str_equal(call->method->name, "initialize");
    if (!relay->has_project && cwd && relay->to_agent->len == 0 && !project_start(relay, cwd, &error)) {
        call_refuse(relay, call, error);
        return;
    }
    if (relay->is_replaying || (!relay->has_project && cwd))
        g_ptr_array_add(relay->held, g_steal_pointer(&call));
    else if (!call->id)
        notification_pass(relay, call);
    else if (!relay->has_project && !is_greeting)
        call_answer_early(relay, call);
    else if (call_settle(relay, call, &error))
        relay_ask_agent(relay, g_steal_pointer(&call));
    else
        call_refuse(relay, call, error);
}

void editor_release_held(Relay *relay) {
    if (relay->is_replaying || (!relay->has_project && relay->to_agent->len > 0))
        return;
    for (unsigned count = relay->held->len; count > 0; count--)
        call_route(relay, g_ptr_array_steal_index(relay->held, 0));
}

/* NULL if there is none. */
static const char *order_problem(const Relay *relay, const char *method) {
    if (str_equal(method, "initialize"))
        return relay->greeting ? "initialize comes only once" : NULL;
    return relay->greeting ? NULL : "send initialize first";
}

static void request_handle(void *data, const char *name, json_object *id, json_object *given) {
    Relay *relay = data;
    const Method *method = method_of_editor(name, id != NULL);
    g_autoptr(json_object) params = method ? shape_from_editor(method->params, given) : NULL;
    const char *problem = order_problem(relay, name);
    if (id && !method)
        rpc_refuse(&relay->editor, id, RPC_UNKNOWN_METHOD, "sandboxctl passes only the stable methods of ACP 1");
    else if (id && problem)
        rpc_refuse(&relay->editor, id, RPC_INVALID_REQUEST, problem);
    else if (id && !params)
        rpc_refuse(&relay->editor, id, RPC_INVALID_PARAMS, "params lacks a member that this method needs");
    if (!params || problem)
        return;
    if (!relay->greeting) {
        greeting_complete(params);
        relay->greeting = json_object_get(params);
    }
    if (str_equal(name, "session/prompt"))
        prompts_use_session(&relay->prompts, member_string(params, "sessionId"));
    editor_release_held(relay);
    call_route(relay, call_new(id, method, g_steal_pointer(&params)));
}

static void answer_handle(void *data, json_object *id, json_object *result, json_object *failure) {
    Relay *relay = data;
    g_autoptr(Call) call = calls_take(relay->to_editor, id);
    if (!call) {
        prompts_answer(&relay->prompts, id, result);
        return;
    }
    Rpc *agent = &relay->adapter->rpc;
    json_object *answer = shape_from_editor(failure ? "Error" : call->method->result, failure ? failure : result);
    if (!answer)
        rpc_refuse(agent, call->id, RPC_INTERNAL_ERROR, "the editor's answer is not valid ACP");
    else if (failure)
        rpc_fail(agent, call->id, answer);
    else
        rpc_answer(agent, call->id, answer);
}

const RpcRole EDITOR_ROLE = {request_handle, answer_handle, ACP_MESSAGE_MIB};
