#include "cli/acp/prompts.h"

#include "cli/acp/display.h"
#include "common/client/daemon.h"
#include "common/client/print.h"

/* Only while a request waits. Following the daemon's signals would hold a bus connection for the editor's whole day. */
#define CHECK_INTERVAL SECONDS
#define SESSIONS_LIMIT 64

typedef struct {
    char *request;   /* the daemon's ID */
    char *tool_call; /* which the agent can't guess, and so can't update */
    char *session;
    gint64 number; /* 0 once the editor has answered */
} Prompt;

/* The IDs are the answers of AnswerRequest. */
static const struct {
    const char *id;
    const char *kind;
    const char *name;
} choices[] = {
    {"once", "allow_once", "Allow once"},
    {"run", "allow_always", "Allow until the sandbox stops"},
    {"always", "allow_always", "Always allow in this sandbox"},
    {"reject", "reject_once", "Reject"},
};

static void prompt_free(Prompt *prompt) {
    g_free(prompt->request);
    g_free(prompt->tool_call);
    g_free(prompt->session);
    g_free(prompt);
}

void prompts_init(Prompts *prompts, Rpc *editor, gint64 *last_number) {
    *prompts = (Prompts){editor, last_number, list_new(), g_ptr_array_new_with_free_func((GDestroyNotify)prompt_free),
                         DEADLINE_NEVER};
}

void prompts_clear(Prompts *prompts) {
    g_ptr_array_unref(prompts->sessions);
    g_ptr_array_unref(prompts->shown);
}

void prompts_forget_session(Prompts *prompts, const char *session) {
    unsigned index = 0;
    if (session && g_ptr_array_find_with_equal_func(prompts->sessions, session, g_str_equal, &index))
        g_ptr_array_remove_index(prompts->sessions, index);
}

void prompts_use_session(Prompts *prompts, const char *session) {
    if (!session)
        return;
    /* Requests may have been waiting for one. */
    if (prompts->sessions->len == 0)
        prompts->check_at = 0;
    prompts_forget_session(prompts, session);
    if (prompts->sessions->len >= SESSIONS_LIMIT)
        g_ptr_array_remove_index(prompts->sessions, 0);
    list_add(prompts->sessions, session);
}

static json_object *tool_call_new(const Prompt *prompt, const char *status) {
    return object_new("toolCallId", json_object_new_string(prompt->tool_call), "status", json_object_new_string(status),
                      NULL);
}

/* Takes over the tool call. */
static void update_send(const Prompts *prompts, const Prompt *prompt, const char *kind, json_object *call) {
    member_set_string(call, "sessionUpdate", kind);
    rpc_notify(prompts->editor, "session/update",
               object_new("sessionId", json_object_new_string(prompt->session), "update", call, NULL));
}

/* The sandbox chooses a request's path and its program's name, so Markdown must not read them. */
static char *code_span(GVariant *request, const char *key) {
    g_autofree char *shown = value_show(request, key);
    return g_strconcat("`", g_strdelimit(shown, "`", '\''), "`", NULL);
}

static json_object *tool_call_describe(const Prompt *prompt, GVariant *request) {
    g_autofree char *target = code_span(request, "target");
    g_autofree char *program = code_span(request, "program");
    g_autofree char *title = g_strdup_printf(MARK_OURS "allow %s?", target);
    g_autofree char *text =
        g_strdup_printf("In the sandbox `%s`, a program that calls itself %s waits for %s. This is request %s.",
                        dict_string(request, "sandbox"), program, target, prompt->request);
    json_object *block =
        object_new("type", json_object_new_string("text"), "text", display_text(text, strlen(text), false), NULL);
    json_object *content = json_object_new_array();
    json_object_array_add(content, object_new("type", json_object_new_string("content"), "content", block, NULL));
    json_object *call = tool_call_new(prompt, "pending");
    json_object_object_add(call, "title", display_text(title, strlen(title), false));
    json_object_object_add(call, "content", content);
    member_set_string(call, "kind", "other");
    return call;
}

static json_object *choices_list(void) {
    json_object *options = json_object_new_array();
    for (size_t i = 0; i < G_N_ELEMENTS(choices); i++)
        json_object_array_add(options, object_new("optionId", json_object_new_string(choices[i].id), "kind",
                                                  json_object_new_string(choices[i].kind), "name",
                                                  json_object_new_string(choices[i].name), NULL));
    return options;
}

static void prompt_show(Prompts *prompts, GVariant *request) {
    Prompt *prompt = g_new(Prompt, 1);
    *prompt = (Prompt){g_strdup(dict_string(request, "id")), g_uuid_string_random(),
                       g_strdup(prompts->sessions->pdata[prompts->sessions->len - 1]), ++*prompts->last_number};
    g_ptr_array_add(prompts->shown, prompt);
    update_send(prompts, prompt, "tool_call", tool_call_describe(prompt, request));
    rpc_ask(prompts->editor, prompt->number, "session/request_permission",
            object_new("sessionId", json_object_new_string(prompt->session), "toolCall",
                       tool_call_describe(prompt, request), "options", choices_list(), NULL));
}

static void prompt_close(const Prompts *prompts, Prompt *prompt, bool allowed) {
    prompt->number = 0;
    update_send(prompts, prompt, "tool_call_update", tool_call_new(prompt, allowed ? "completed" : "failed"));
}

static void prompt_withdraw(const Prompts *prompts, Prompt *prompt) {
    if (prompt->number == 0)
        return;
    rpc_notify(prompts->editor, "$/cancel_request",
               object_new("requestId", json_object_new_int64(prompt->number), NULL));
    json_object *call = tool_call_new(prompt, "completed");
    member_set_string(call, "title", MARK_OURS "the request was answered elsewhere, or ran out");
    update_send(prompts, prompt, "tool_call_update", call);
}

static bool request_is_shown(const Prompts *prompts, const char *id) {
    for (unsigned i = 0; i < prompts->shown->len; i++)
        if (str_equal(((Prompt *)prompts->shown->pdata[i])->request, id))
            return true;
    return false;
}

void prompts_check(Prompts *prompts, GVariant *sandbox) {
    g_autoptr(GVariant) list = manager_call("ListRequests", NULL, NULL, NULL, NULL);
    g_autoptr(GPtrArray) requests = dicts_unpack(list);
    g_autoptr(GPtrArray) waiting = list_new();
    for (unsigned i = 0; i < requests->len; i++) {
        GVariant *request = requests->pdata[i];
        if (!str_equal(dict_string(request, "sandbox"), dict_string(sandbox, "name")))
            continue;
        list_add(waiting, dict_string(request, "id"));
        if (prompts->sessions->len > 0 && !request_is_shown(prompts, dict_string(request, "id")))
            prompt_show(prompts, request);
    }
    for (unsigned i = prompts->shown->len; list && i-- > 0;) {
        if (list_has(waiting, ((Prompt *)prompts->shown->pdata[i])->request))
            continue;
        prompt_withdraw(prompts, prompts->shown->pdata[i]);
        g_ptr_array_remove_index(prompts->shown, i);
    }
    prompts->check_at = prompts->shown->len > 0 ? deadline_in(CHECK_INTERVAL) : DEADLINE_NEVER;
}

/* NULL if the user chose nothing, as when the turn is cancelled. The request then waits for `sandboxctl approve`. */
static const char *choice_find(json_object *result) {
    json_object *outcome = json_object_object_get(result, "outcome");
    for (size_t i = 0; str_equal(member_string(outcome, "outcome"), "selected") && i < G_N_ELEMENTS(choices); i++)
        if (str_equal(member_string(outcome, "optionId"), choices[i].id))
            return choices[i].id;
    return NULL;
}

static bool request_answer(const char *id, const char *answer) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GVariant) reply =
        manager_call("AnswerRequest", value_text(id), dict_new("answer", value_text(answer), NULL), NULL, &error);
    if (!reply)
        print_message("%s", error->message);
    return reply != NULL;
}

void prompts_answer(Prompts *prompts, json_object *id, json_object *result) {
    const char *choice = choice_find(result);
    for (unsigned i = 0; json_object_is_type(id, json_type_int) && i < prompts->shown->len; i++) {
        Prompt *prompt = prompts->shown->pdata[i];
        if (prompt->number == 0 || prompt->number != json_object_get_int64(id))
            continue;
        bool is_answered = choice && request_answer(prompt->request, choice);
        prompt_close(prompts, prompt, is_answered && !str_equal(choice, "reject"));
    }
}
