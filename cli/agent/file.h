/* Finds agent files, and reads them with their parents. docs/agents.md describes the format. */
#pragma once

#include "common/base/util.h"

typedef enum {
    /* Of these, the last line counts. */
    AGENT_DESCRIPTION,
    AGENT_INSTALL,
    AGENT_COMMAND,
    AGENT_NOTE,
    AGENT_SIGN_IN_FILE,
    AGENT_SIGN_IN_TIME,
    AGENT_SECRET_VARIABLE,
    AGENT_PASTE,
    AGENT_ACP_COMMAND,
    AGENT_ACP_INSTALL,
    AGENT_ACP_MODE,
    /* These add up. */
    AGENT_ARGUMENTS,
    AGENT_ENVIRONMENT,
    AGENT_PREPARE,
    AGENT_ALLOW,
    AGENT_SIGN_IN_ALLOW,
    AGENT_SECRET,
    AGENT_SECRET_HOSTS,
    AGENT_SECRET_ARGUMENTS,
    AGENT_COPY,
    AGENT_ASK,
    AGENT_PROJECT_FILES,
    AGENT_OPTIONAL_FLAGS,
    AGENT_BATCH_FLAGS,
    AGENT_SETTINGS,
    AGENT_SERVER_SETTINGS,
    AGENT_SETTINGS_OMIT,
    AGENT_ACP_ARGUMENTS,
    AGENT_ACP_ENVIRONMENT,
    AGENT_ACP_SECRET_ENVIRONMENT,
    AGENT_KEYS,
} AgentKey;

typedef struct {
    const char *name;
    bool is_adapter;              /* its command is not the agent, but a program that speaks ACP for it */
    GPtrArray *words[AGENT_KEYS]; /* checked, with paths absolute and rules in their one spelling */
} Agent;

/* Refuses a file in one of the untrusted folders. */
bool agent_load(Agent *agent, const char *name, GPtrArray *untrusted, GError **error);
/* Makes its command and arguments those that speak the Agent Client Protocol. */
bool agent_switch_to_acp(Agent *agent, GError **error);
void agent_clear(Agent *agent);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Agent, agent_clear)
const char *const *agent_words(const Agent *agent, AgentKey key);
/* The first; NULL if there is none. */
const char *agent_word(const Agent *agent, AgentKey key);
/* What to call it in a message. */
const char *agent_title(const Agent *agent);
/* The names of all agents, sorted. */
GPtrArray *agents_list(void);
