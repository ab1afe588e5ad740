/* The revisions of MCP. Up to 2025-11-25, a client opens with initialize. From 2026-07-28 there is no opening: each
 * request names its revision in _meta. The specification calls these two eras legacy and modern. One server serves both
 * at once. */
#pragma once

#include "cli/mcp/tools.h"
#include "cli/rpc.h"

/* The keys of _meta that the specification defines begin with this. */
#define META_PREFIX "io.modelcontextprotocol/"

typedef enum {
    ERA_LEGACY,
    ERA_MODERN,
} Era;

/* Finds a request's era. If its _meta is not in order, this refuses the request and returns false. */
bool revision_admit(Rpc *rpc, const char *method, json_object *id, json_object *params, Era *era);
/* Sinks result, and returns it in the form that the era has. */
json_object *revision_result(Era era, GVariant *result);

/* Floating results for initialize, server/discover and tools/list. */
GVariant *revision_greeting(json_object *params, const char *instructions);
GVariant *revision_discovery(const char *instructions);
GVariant *revision_tools(Era era);
