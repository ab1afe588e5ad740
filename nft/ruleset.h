/* Loads sandbox.nft into a sandbox's network namespace, through libnftables. */
#pragma once

#include "common/rule.h"

/* The commands that make and fill the table, in one transaction. Only parsed values reach them, never a user's text. */
char *ruleset_build(const char *table, const Rules *rules, const Range *stand_ins);

typedef struct {
    guint64 cookie; /* the kernel's lasting identifier for the namespace */
    bool ipv6;
} NetnsFacts;

/* Both wait, in a fiber. This one fails unless loopback is the namespace's only way anywhere. */
bool netns_inspect(int netns, NetnsFacts *facts, GError **error);
bool ruleset_load(int netns, const Rules *rules, const Range *stand_ins, GError **error);
