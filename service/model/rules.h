/* A sandbox's own network rules, as its plan has them. Each is a dictionary of "kind", "rule" and "origin", which is
 * also how it travels to the gateway. */
#pragma once

#include "service/model/sandbox.h"

/* The dictionaries of its plan that haven't expired. */
GPtrArray *rules_own(const Sandbox *sandbox);
/* Their texts, each once. */
GPtrArray *rules_of_kind(const Sandbox *sandbox, const char *kind);
void rules_store(Sandbox *sandbox, GPtrArray *rules);
/* Drops those that were approved only until the sandbox stops. */
void rules_end_run(Sandbox *sandbox);
/* Whether a rule's dictionary is that rule, or stands for that @registry. */
bool rule_goes_by(GVariant *rule, const char *text);
