/* Left out on purpose, since each would have the editor act on the host for the agent: fs/, terminal/, mcp/message,
 * auth methods of the type "terminal", elicitation in the mode "url", extension methods, and every _meta. */
#include "cli/acp/schema.h"

static const Method editor_methods[] = {
    {"initialize", "Initialize", "Initialized"},
    {"authenticate", "Authenticate", "Empty"},
    {"logout", "Empty", "Empty"},
    {"auth/status", "Empty", "AuthStatus"},
    {"session/new", "NewSession", "SessionMade"},
    {"session/load", "OpenSession", "SessionOpened"},
    {"session/resume", "OpenSession", "SessionOpened"},
    {"session/list", "ListSessions", "Sessions"},
    {"session/close", "Session", "Empty"},
    {"session/delete", "Session", "Empty"},
    {"session/set_title", "SetTitle", "Title"},
    {"session/set_mode", "SetMode", "Empty"},
    {"session/set_config_option", "SetOption", "Options"},
    {"session/prompt", "Prompt", "Stop"},
    {"session/cancel", "Session"},
    {"$/cancel_request", "CancelRequest"},
    {NULL},
};

static const Method agent_methods[] = {
    {"session/request_permission", "Permission", "Decision"},
    {"elicitation/create", "Form", "FormAnswer"},
    {"session/update", "SessionUpdate"},
    {"auth/status_update", "AuthStatus"},
    {"$/cancel_request", "CancelRequest"},
    {NULL},
};

#define SESSION_SETUP "cwd! additionalDirectories:[string] mcpServers:[Server] systemPrompt:SystemPrompt"
#define SESSION_STATE "modes:Modes configOptions:[Option]"
#define TOOL_CALL                                                                                                      \
    "toolCallId! title:text name:text kind status content:[ToolContent] locations:[Location] rawInput:any "            \
    "rawOutput:any"
#define CHUNK "content!:Content messageId"
#define NAMED "name!:text description:text"

static const struct {
    const char *name;
    const char *members;
} shapes[] = {
    /* Streamed, so they come first. */
    {"SessionUpdate", "sessionId! update!:Update"},
    {"Update", "sessionUpdate?"},
    {"Update.agent_message_chunk", CHUNK},
    {"Update.agent_thought_chunk", CHUNK},
    {"Update.user_message_chunk", CHUNK},
    {"Update.tool_call", TOOL_CALL},
    {"Update.tool_call_update", TOOL_CALL},
    {"Update.plan", "entries!:[PlanEntry]"},
    {"Update.plan_update", "plan!:Plan"},
    {"Update.plan_removed", "planId!"},
    {"Update.available_commands_update", "availableCommands!:[Command]"},
    {"Update.current_mode_update", "currentModeId!"},
    {"Update.config_option_update", "configOptions!:[Option]"},
    {"Update.session_info_update", "title:text updatedAt"},
    {"Update.usage_update", "used!:number size!:number cost:Cost"},
    {"Update.notice", "severity! title!:text description:text"},
    {"Update.compaction_update", "compactionId! status! summary:[Content] error:text"},
    {"Update.compaction_summary_chunk", "compactionId! content!:Content"},
    {"Content", "type?"},
    {"Content.text", "text!:text"},
    {"Content.image", "data! mimeType!"},
    {"Content.audio", "data! mimeType!"},
    {"Content.resource_link", "uri!:uri name!:text title:text description:text mimeType size:number"},
    {"Content.resource", "resource!:Resource"},
    {"Resource", "uri!:uri mimeType text:text blob"},
    {"ToolCall", TOOL_CALL},
    {"ToolContent", "type?"},
    {"ToolContent.content", "content!:Content"},
    {"ToolContent.diff", "path!:path oldText newText!"},
    {"Location", "path!:path line:number"},
    {"Plan", "type?"},
    {"Plan.items", "planId! entries!:[PlanEntry]"},
    {"Plan.markdown", "planId! content!:text path:path"},
    {"PlanEntry", "content!:text priority! status!"},
    {"Command", NAMED " input:CommandInput"},
    {"CommandInput", "hint!:text"},
    {"Cost", "amount!:number currency!:text"},

    {"Initialize", "clientCapabilities:ClientCapabilities clientInfo:Program"},
    {"ClientCapabilities", "session:ClientSession plan:Empty elicitation:Elicitation"},
    {"ClientSession", "compaction:Empty notices:Empty configOptions:OptionKinds"},
    {"OptionKinds", "boolean:Empty"},
    {"Elicitation", "form!:Empty"},
    {"Initialized",
     "protocolVersion!:number agentCapabilities:AgentCapabilities authMethods:[AuthMethod] agentInfo:Program"},
    {"AgentCapabilities", "loadSession:flag promptCapabilities:PromptKinds mcpCapabilities:Transports "
                          "sessionCapabilities:AgentSession auth:AgentAuth"},
    {"PromptKinds", "image:flag audio:flag embeddedContext:flag"},
    {"Transports", "http:flag sse:flag"},
    {"AgentSession", "list:Empty delete:Empty resume:Empty close:Empty title:Empty additionalDirectories:Empty "
                     "systemPrompt:SystemPromptSupport"},
    {"SystemPromptSupport", "mode:SystemPromptModes"},
    {"SystemPromptModes", "override:Empty"},
    {"AgentAuth", "status:Empty logout:Empty"},
    {"Program", "name!:text title:text version!:text"},

    {"AuthMethod", "type=agent id! " NAMED},
    {"Authenticate", "methodId!"},
    {"AuthStatus", "state! accounts:[Account]"},
    {"Account", "label!:text description:text active:flag name:text email:text organization:text"},

    {"NewSession", SESSION_SETUP},
    {"OpenSession", "sessionId! " SESSION_SETUP},
    {"Server", "type name! command args:[string] env:[Pair] url headers:[Pair]"},
    {"Pair", "name! value!"},
    {"SystemPrompt", "mode! content!:[Content]"},
    {"SessionMade", "sessionId! " SESSION_STATE},
    {"SessionOpened", SESSION_STATE},
    {"Modes", "currentModeId! availableModes!:[Mode]"},
    {"Mode", "id! " NAMED},
    {"Option", "id! type! category currentValue!:scalar options:[Choice] " NAMED},
    {"Choice", "value group options:[Choice] " NAMED},
    {"Options", "configOptions!:[Option]"},
    {"ListSessions", "cwd cursor"},
    {"Sessions", "sessions!:[SessionInfo] nextCursor"},
    {"SessionInfo", "sessionId! cwd! title:text updatedAt"},
    {"Session", "sessionId!"},
    {"SetTitle", "sessionId! title!"},
    {"Title", "title!:text"},
    {"SetMode", "sessionId! modeId!"},
    {"SetOption", "sessionId! configId! type value!:scalar"},
    {"Prompt", "sessionId! prompt!:[Content]"},
    {"Stop", "stopReason!"},

    {"Permission", "sessionId! toolCall!:ToolCall options!:[PermissionOption]"},
    {"PermissionOption", "optionId! name!:text kind!"},
    {"Decision", "outcome!:Outcome"},
    {"Outcome", "outcome! optionId"},
    {"Form", "mode!=form message!:text requestedSchema!:any sessionId requestId:scalar"},
    {"FormAnswer", "action! content:any"},

    {"CancelRequest", "requestId!:scalar"},
    {"Error", "code!:number message!:text data:ErrorData"},
    {"ErrorData", "details:text message:text"},
    {"Empty", ""},
};

static const Method *method_find(const Method *method, const char *name, bool is_request) {
    for (; method->name; method++)
        if (str_equal(method->name, name) && is_request == (method->result != NULL))
            return method;
    return NULL;
}

const Method *method_of_editor(const char *name, bool is_request) {
    return method_find(editor_methods, name, is_request);
}

const Method *method_of_agent(const char *name, bool is_request) {
    return method_find(agent_methods, name, is_request);
}

const char *schema_members(const char *shape) {
    for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++)
        if (str_equal(shapes[i].name, shape))
            return shapes[i].members;
    return NULL;
}
