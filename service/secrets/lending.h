/* What a sandbox gets of its owner's secrets and ssh keys: rules for its gateway, placeholders, and its tools'
 * settings. */
#pragma once

#include "service/model/request.h"

/* Checks that the caller has each secret and ssh key among rules. It waits. */
bool lending_admit(uid_t owner, const Request *request, GPtrArray *rules, GError **error);
/* Remembers where the owner's ssh agent listens, if the options show that. */
void lending_adopt_agent(Sandbox *sandbox, const Caller *caller, GVariant *options);
/* What its placeholders follow from. A fork has the same, since its files may hold them. */
const char *lending_salt(const Sandbox *sandbox);

/* Adds a secret-host rule for each host of the secret that rule names. */
void lending_add_rules(const Sandbox *sandbox, GVariant *rule, GPtrArray *rules);
/* The names of those that hold the placeholder of a stored secret. */
GPtrArray *lending_variables(GVariant *entry);
void lending_add_variables(const Sandbox *sandbox, GPtrArray *env);
/* The files of LIVE_INSIDE that tell git, npm and pip of the placeholders: their text, by name. */
GVariant *lending_settings(const Sandbox *sandbox);
