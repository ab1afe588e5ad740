/* The network rules that hold for a sandbox: its own, under the administrator's. */
#pragma once

#include "common/rules/verdict.h"
#include "service/model/sandbox.h"

/* The dictionaries of its plan that haven't expired. */
GPtrArray *rules_own(const Sandbox *sandbox);
/* Their texts, each once. */
GPtrArray *rules_of_kind(const Sandbox *sandbox, const char *kind);
Mode mode_in_force(const Sandbox *sandbox);
/* A floating dictionary for rules_parse(). */
GVariant *rules_describe(const Sandbox *sandbox);
Rules *rules_in_force(const Sandbox *sandbox);
/* Why one of its own rules has no effect at all; NULL if it may have some. */
char *rule_barred(const Sandbox *sandbox, const Rules *rules, GVariant *rule);
/* Whether a rule's dictionary is that rule, or stands for that @registry. */
bool rule_goes_by(GVariant *rule, const char *text);
/* Tells of each rule that has no effect. */
void rules_warn(const Sandbox *sandbox, GPtrArray *which, GPtrArray *notices);
/* Checks a list that a worker made, or that is about to be stored. */
bool rules_check(GPtrArray *rules, GError **error);
void rules_store(Sandbox *sandbox, GPtrArray *rules);
/* Drops those that were approved only until the sandbox stops. */
void rules_end_run(Sandbox *sandbox);

/* "url", "bypass", "origin" and "admin"; empty without a proxy. The address may hold a password. */
GVariant *proxy_in_force(const Sandbox *sandbox);
/* HOST:PORT; NULL without a proxy. */
char *proxy_describe(GVariant *proxy);
/* Records the proxy that the caller's environment names. Returns whether that is a change. */
bool proxy_adopt(Sandbox *sandbox, GVariant *options, GPtrArray *notices);
