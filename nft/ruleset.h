/* Loads sandbox.nft into a sandbox's network namespace, through libnftables. */
#pragma once

#include "common/rules/verdict.h"

/* The commands that make and fill the table, in one transaction. Only parsed values reach them, never a user's text. */
char *ruleset_build(const char *table, const Rules *rules, const Range *stand_ins);

/* These act on the caller's network namespace. Only for a worker: the library exits on some errors, and aborts in a
 * process with over 1024 descriptors. */
bool ruleset_load(const Rules *rules, const Range *stand_ins, GError **error);
/* The packets that were rejected since the last call. */
bool ruleset_take_count(guint64 *packets, GError **error);
