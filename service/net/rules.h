/* The network rules that hold for a sandbox: its own, under the administrator's. */
#pragma once

#include "common/rules/verdict.h"
#include "service/model/sandbox.h"

Mode mode_in_force(const Sandbox *sandbox);
/* A floating dictionary for rules_parse(). */
GVariant *rules_describe(const Sandbox *sandbox);
Rules *rules_in_force(const Sandbox *sandbox);
/* Why one of its own rules has no effect at all; NULL if it may have some. */
char *rule_barred(const Sandbox *sandbox, const Rules *rules, GVariant *rule);
/* Tells of each rule that has no effect. */
void rules_warn(const Sandbox *sandbox, GPtrArray *which, GPtrArray *notices);

/* "url", "bypass", "origin" and "admin"; empty without a proxy. The address may hold a password. */
GVariant *proxy_in_force(const Sandbox *sandbox);
/* HOST:PORT; NULL without a proxy. */
char *proxy_describe(GVariant *proxy);
/* Records the proxy that the caller's environment names. Returns whether that is a change. */
bool proxy_adopt(Sandbox *sandbox, GVariant *options, GPtrArray *notices);
