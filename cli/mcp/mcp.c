#include "cli/mcp/mcp.h"

#include "cli/create.h"
#include "cli/mcp/call.h"
#include "cli/mcp/subscriptions.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "common/protocol/layout.h"

#include <poll.h>
#include <signal.h>

#define MESSAGE_MIB 4
#define CALLS_LIMIT 32
/* Each fork has resource limits of its own. */
#define FORKS_LIMIT 16

typedef struct {
    Rpc rpc;
    /* Descriptions: the launched one, then the forks. Calls go to their bus objects, which a later sandbox of the same
     * name doesn't get. */
    GPtrArray *sandboxes;
    GPtrArray *calls;
    GPtrArray *subscriptions;
    char *instructions;
} Server;

static void server_clear(Server *server) {
    g_free(server->instructions);
    g_ptr_array_unref(server->subscriptions);
    g_ptr_array_unref(server->calls);
    g_ptr_array_unref(server->sandboxes);
    rpc_clear(&server->rpc);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Server, server_clear)

static char *instructions_build(GVariant *sandbox) {
    const char *mode = dict_string(sandbox, "workspace-mode");
    g_autofree char *workspace = str_equal(mode, "none") ? g_strdup(OWN_WORKSPACE) : value_show(sandbox, "workspace");
    return g_strdup_printf(
        "These tools work in the Linux sandbox '%s'. Its workspace is %s, %s. It has a home of its own, and reaches "
        "only the hosts that the user allows. A result's notes say what was blocked. No tool can change these rules: "
        "if you need a host or a folder, ask the user.",
        dict_string(sandbox, "name"), workspace,
        str_equal(mode, "review")   ? "a copy of the user's project, whose changes the user reviews and applies"
        : str_equal(mode, "direct") ? "the user's own project, where every change is real at once"
        : str_equal(mode, "none")   ? "its own folder, which has none of the user's files"
                                    : "which is read-only");
}

static void answer_send(Server *server, json_object *id, Era era, GVariant *result) {
    rpc_answer(&server->rpc, id, revision_result(era, result));
}

/* Clients differ in which of the two forms they show to the model, so each has everything. */
static void result_send(Server *server, json_object *id, Era era, GVariant *result) {
    g_autoptr(GVariant) held = g_variant_ref_sink(result);
    g_autoptr(GPtrArray) content = dicts_new();
    dicts_add(content,
              dict_new("type", value_text("text"), "text", g_variant_new_take_string(value_to_json(held)), NULL));
    answer_send(server, id, era,
                dict_new("content", dicts_pack(content), "structuredContent", held, "isError",
                         value_flag(dict_has(held, "error")), NULL));
}

/* The newest first, since a removed fork's name is given again. */
static GVariant *sandbox_choose(const Server *server, const char *name, GError **error) {
    g_autoptr(GPtrArray) names = list_new();
    for (unsigned i = server->sandboxes->len; i-- > 0;) {
        const char *own = dict_string(server->sandboxes->pdata[i], "name");
        if (name ? str_equal(name, own) : i == 0)
            return server->sandboxes->pdata[i];
        list_add_unique(names, own);
    }
    g_autofree char *shown = text_quote(name);
    g_autofree char *all = g_strjoinv(", ", (char **)list_strv(names));
    error_format(error, ERROR_NOT_FOUND, "%s is not one of this server's sandboxes, which are: %s", shown, all);
    return NULL;
}

static bool room_check(const Server *server, const Tool *tool, GError **error) {
    unsigned forks = server->sandboxes->len - 1;
    for (unsigned i = 0; i < server->calls->len; i++)
        forks += ((Call *)server->calls->pdata[i])->tool->effect == EFFECT_FORKS;
    if (tool->effect == EFFECT_FORKS && forks >= FORKS_LIMIT)
        return error_set(error, ERROR_LIMIT, "this server makes at most %d forks: use snapshot and restore in one",
                         FORKS_LIMIT);
    if (server->calls->len >= CALLS_LIMIT)
        return error_set(error, ERROR_BUSY, "at most %d calls can run at once: wait for one to end", CALLS_LIMIT);
    return true;
}

/* Wrong arguments are a tool's error and not the protocol's, so that the model gets to read it. */
static void tool_call(Server *server, json_object *id, Era era, json_object *params) {
    const Tool *tool = tool_find(member_string(params, "name"));
    g_autoptr(GError) error = NULL;
    if (!tool) {
        rpc_refuse(&server->rpc, id, RPC_INVALID_PARAMS, "there is no tool of that name; tools/list has them all");
        return;
    }
    g_autoptr(GVariant) arguments = tool_arguments(tool, json_object_object_get(params, "arguments"), &error);
    GVariant *sandbox = arguments ? sandbox_choose(server, dict_string(arguments, "sandbox"), &error) : NULL;
    Call *call =
        sandbox && room_check(server, tool, &error) ? call_start(tool, id, era, sandbox, arguments, &error) : NULL;
    if (call)
        g_ptr_array_add(server->calls, call);
    else
        result_send(server, id, era, dict_new("error", value_text(error->message), NULL));
}

static void request_cancel(const Server *server, json_object *id) {
    for (unsigned i = 0; id && i < server->calls->len; i++)
        if (json_object_equal(((Call *)server->calls->pdata[i])->id, id))
            call_cancel(server->calls->pdata[i]);
    subscriptions_cancel(server->subscriptions, id);
}

static void legacy_handle(Server *server, const char *method, json_object *id, json_object *params) {
    if (str_equal(method, "initialize"))
        answer_send(server, id, ERA_LEGACY, revision_greeting(params, server->instructions));
    else if (str_equal(method, "ping"))
        answer_send(server, id, ERA_LEGACY, dict_new(NULL));
    else if (str_equal(method, "tools/list"))
        answer_send(server, id, ERA_LEGACY, revision_tools(ERA_LEGACY));
    else if (str_equal(method, "tools/call"))
        tool_call(server, id, ERA_LEGACY, params);
    else
        rpc_refuse(&server->rpc, id, RPC_UNKNOWN_METHOD,
                   "in this protocol version, this server has only initialize, ping and tools");
}

static void modern_handle(Server *server, const char *method, json_object *id, json_object *params) {
    if (str_equal(method, "server/discover"))
        answer_send(server, id, ERA_MODERN, revision_discovery(server->instructions));
    else if (str_equal(method, "subscriptions/listen"))
        subscriptions_open(server->subscriptions, &server->rpc, id, params);
    else if (str_equal(method, "tools/list") && json_object_object_get(params, "cursor"))
        rpc_refuse(&server->rpc, id, RPC_INVALID_PARAMS, "the tools come on one page: leave the cursor out");
    else if (str_equal(method, "tools/list"))
        answer_send(server, id, ERA_MODERN, revision_tools(ERA_MODERN));
    else if (str_equal(method, "tools/call"))
        tool_call(server, id, ERA_MODERN, params);
    else
        rpc_refuse(&server->rpc, id, RPC_UNKNOWN_METHOD,
                   "in this protocol version, this server has only server/discover, subscriptions/listen and tools");
}

static void request_handle(void *data, const char *method, json_object *id, json_object *params) {
    Server *server = data;
    if (!id && str_equal(method, "notifications/cancelled"))
        request_cancel(server, json_object_object_get(params, "requestId"));
    if (!id)
        return;
    Era era = ERA_LEGACY;
    if (!revision_admit(&server->rpc, method, id, params, &era))
        return;
    if (era == ERA_MODERN)
        modern_handle(server, method, id, params);
    else
        legacy_handle(server, method, id, params);
}

/* Unlike plain JSON-RPC, MCP has no null ID. */
static const RpcRole ROLE = {.handle = request_handle, .message_mib = MESSAGE_MIB, .omits_null_id = true};

/* Returns what the model learns of it. */
static GVariant *fork_adopt(Server *server, GVariant *report) {
    g_autoptr(GVariant) made = dict_child(report, "fork");
    g_autoptr(GVariant) notes = g_variant_lookup_value(report, "notes", NULL);
    dicts_add(server->sandboxes, made);
    print_message("made the fork '%s', which stays until you remove it", dict_string(made, "name"));
    return g_variant_ref_sink(dict_new("sandbox", value_text(dict_string(made, "name")), "notes", notes, NULL));
}

static void call_conclude(Server *server, unsigned index) {
    Call *call = server->calls->pdata[index];
    g_autoptr(GVariant) report = call_finish(call);
    g_autoptr(GVariant) result = dict_has(report, "fork") ? fork_adopt(server, report) : g_variant_ref(report);
    if (call->id)
        result_send(server, call->id, call->era, result);
    g_ptr_array_remove_index(server->calls, index);
}

/* Calls that are under way when the input ends are still answered, for as long as somebody reads. */
static void server_run(Server *server) {
    for (bool reading = true; server->rpc.output >= 0 && (reading || server->calls->len > 0);) {
        struct pollfd fds[2 + CALLS_LIMIT] = {{reading ? STDIN_FILENO : -1, POLLIN}, {server->rpc.output}};
        unsigned count = server->calls->len;
        for (unsigned i = 0; i < count; i++)
            fds[2 + i] = (struct pollfd){((Call *)server->calls->pdata[i])->report, POLLIN};
        if (poll(fds, 2 + count, -1) < 0 || fds[1].revents)
            return;
        for (unsigned i = count; i-- > 0;)
            if (fds[2 + i].revents)
                call_conclude(server, i);
        if (fds[0].revents)
            reading = rpc_read(&server->rpc);
    }
}

int verb_mcp(const Arguments *arguments, GError **error) {
    g_auto(Server) server = {.sandboxes = dicts_new(),
                             .calls = g_ptr_array_new_with_free_func((GDestroyNotify)call_free),
                             .subscriptions = subscriptions_new()};
    g_autoptr(GVariant) sandbox = rpc_open(&server.rpc, &ROLE, &server, error)
                                      ? sandbox_create(arguments, creation_options(arguments, false), NULL, error)
                                      : NULL;
    if (!sandbox)
        return STATUS_FAILURE;
    /* Each call has a connection of its own. */
    daemon_disconnect();
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGCHLD, SIG_DFL);
    dicts_add(server.sandboxes, sandbox);
    server.instructions = instructions_build(sandbox);
    print_message("serving MCP on stdin and stdout for the sandbox '%s', which stays when this ends",
                  dict_string(sandbox, "name"));
    server_run(&server);
    subscriptions_close(server.subscriptions, &server.rpc);
    return EXIT_SUCCESS;
}
