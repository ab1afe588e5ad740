/* Gives a sandbox the secrets and hosts that an agent needs. */
#pragma once

#include "cli/agent/file.h"

/* Its rules such as @npm. */
GPtrArray *access_registries(const Agent *agent);
/* With sign_in, the agent's secrets are taken back instead. Says what it changes. */
bool access_grant(const Agent *agent, GVariant *sandbox, bool sign_in, GError **error);
/* The first of the agent's secrets that the sandbox has; NULL if it has none. */
char *access_secret(const Agent *agent, GVariant *sandbox);
/* Says how to store a key that the user has and the sandbox, whose variables are env, lacks. */
void access_advise(const Agent *agent, GPtrArray *env);
