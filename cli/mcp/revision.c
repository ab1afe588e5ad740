#include "cli/mcp/revision.h"

#include "common/client/print.h"

#define MODERN "2026-07-28"
/* Newest first. */
#define LEGACY "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"
#define META_VERSION META_PREFIX "protocolVersion"
#define META_CAPABILITIES META_PREFIX "clientCapabilities"
/* The tools change only with sandboxd's version. */
#define TOOLS_FRESH_MS 3600000

static void version_refuse(Rpc *rpc, json_object *id, const char *version) {
    GVariant *data = dict_new("supported", value_texts(STRV(MODERN, LEGACY)), "requested", value_text(version), NULL);
    rpc_refuse_with(rpc, id, RPC_UNSUPPORTED_VERSION, "this server does not speak that protocol version", data);
}

static bool request_is_modern(const char *method, json_object *meta) {
    return g_strv_contains(STRV("server/discover", "subscriptions/listen"), method) ||
           member_exists(meta, META_VERSION) || member_exists(meta, META_CAPABILITIES);
}

bool revision_admit(Rpc *rpc, const char *method, json_object *id, json_object *params, Era *era) {
    json_object *meta = json_object_object_get(params, "_meta");
    const char *version = member_string(meta, META_VERSION);
    if (!request_is_modern(method, meta) || (version && g_strv_contains(STRV(LEGACY), version))) {
        *era = ERA_LEGACY;
        return true;
    }
    /* This comes first, since another revision may require other keys. */
    if (version && !str_equal(version, MODERN)) {
        version_refuse(rpc, id, version);
        return false;
    }
    if (!version || !json_object_is_type(json_object_object_get(meta, META_CAPABILITIES), json_type_object)) {
        rpc_refuse(rpc, id, RPC_INVALID_PARAMS,
                   "params._meta needs the string " META_VERSION " and the object " META_CAPABILITIES);
        return false;
    }
    *era = ERA_MODERN;
    return true;
}

static GVariant *identity_build(void) {
    return dict_new("name", value_text("sandboxd"), "version", value_text(VERSION), NULL);
}

static GVariant *capabilities_build(void) {
    return dict_new("tools", dict_new(NULL), NULL);
}

json_object *revision_result(Era era, GVariant *result) {
    g_autoptr(GVariant) held = g_variant_ref_sink(result);
    if (era == ERA_LEGACY)
        return json_from(held);
    GVariant *meta = dict_new(META_PREFIX "serverInfo", identity_build(), NULL);
    g_autoptr(GVariant) whole =
        g_variant_ref_sink(dict_with(held, "resultType", value_text("complete"), "_meta", meta, NULL));
    return json_from(whole);
}

GVariant *revision_greeting(json_object *params, const char *instructions) {
    const char *asked = member_string(params, "protocolVersion");
    const char *version = asked && g_strv_contains(STRV(LEGACY), asked) ? asked : STRV(LEGACY)[0];
    return dict_new("protocolVersion", value_text(version), "capabilities", capabilities_build(), "serverInfo",
                    identity_build(), "instructions", value_text(instructions), NULL);
}

/* The instructions name the user's sandbox and project, which the next launch may not share. */
GVariant *revision_discovery(const char *instructions) {
    return dict_new("supportedVersions", value_texts(STRV(MODERN, LEGACY)), "capabilities", capabilities_build(),
                    "instructions", value_text(instructions), "ttlMs", value_number(0), "cacheScope",
                    value_text("private"), NULL);
}

GVariant *revision_tools(Era era) {
    if (era == ERA_LEGACY)
        return dict_new("tools", tools_describe(), NULL);
    return dict_new("tools", tools_describe(), "ttlMs", value_number(TOOLS_FRESH_MS), "cacheScope",
                    value_text("public"), NULL);
}
