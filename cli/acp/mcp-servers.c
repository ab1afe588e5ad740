#include "cli/acp/mcp-servers.h"

#include "cli/agent/copy.h"
#include "cli/agent/redact.h"
#include "cli/agent/servers.h"
#include "common/client/print.h"

/* ACP has these as lists of names and values, where settings have objects. */
#define PAIR_LISTS STRV("env", "headers")

static json_object *pairs_to_object(json_object *pairs) {
    json_object *object = json_object_new_object();
    for (size_t i = 0; i < array_length(pairs); i++) {
        json_object *pair = json_object_array_get_idx(pairs, i);
        if (member_string(pair, "name") && member_string(pair, "value"))
            member_set_string(object, member_string(pair, "name"), member_string(pair, "value"));
    }
    return object;
}

static json_object *pairs_from_object(json_object *object) {
    json_object *pairs = json_object_new_array();
    json_object_object_foreach(object, name, value) {
        json_object_array_add(pairs,
                              object_new("name", json_object_new_string(name), "value", json_object_get(value), NULL));
    }
    return pairs;
}

static void pairs_convert(json_object *server, json_object *(*convert)(json_object *)) {
    for (const char *const *key = PAIR_LISTS; *key; key++)
        if (json_object_object_get(server, *key))
            json_object_object_add(server, *key, convert(json_object_object_get(server, *key)));
}

/* Any other kind is served by the editor, on the host. */
static bool server_is_usable(json_object *server) {
    const char *type = member_string(server, "type");
    if (!type || str_equal(type, "stdio"))
        return member_string(server, "command") != NULL;
    return g_strv_contains(STRV("http", "sse"), type) && member_string(server, "url");
}

static json_object *settings_from(json_object *servers) {
    json_object *named = json_object_new_object();
    for (size_t i = 0; i < array_length(servers); i++) {
        json_object *server = json_object_array_get_idx(servers, i);
        const char *name = json_object_get_string(json_object_object_get(server, "name"));
        pairs_convert(server, pairs_to_object);
        if (server_is_usable(server))
            json_object_object_add(named, name, json_object_get(server));
        else
            print_message("the MCP server %s is left out, since it would run outside the sandbox", name);
    }
    return object_new(SERVER_KEYS[0], named, NULL);
}

static json_object *settings_to_list(json_object *settings) {
    json_object *servers = json_object_new_array();
    json_object_object_foreach(json_object_object_get(settings, SERVER_KEYS[0]), name, server) {
        member_set_string(server, "name", name);
        pairs_convert(server, pairs_from_object);
        if (server_is_usable(server))
            json_object_array_add(servers, json_object_get(server));
    }
    return servers;
}

void mcp_servers_settle(json_object *params, Launch *launch) {
    json_object *servers = json_object_object_get(params, "mcpServers");
    if (!servers)
        return;
    g_autoptr(json_object) original = settings_from(servers);
    g_autoptr(json_object) settings = NULL;
    g_autoptr(GPtrArray) removed = list_new();
    unsigned scripts = launch->scripts->len;
    if (json_object_deep_copy(original, &settings, NULL) < 0 || !settings)
        g_error("cannot copy the MCP servers: out of memory");
    settings_redact(settings, removed);
    servers_provide(launch, settings, original);
    if (launch->scripts->len > scripts)
        home_furnish(launch);
    json_object_object_add(params, "mcpServers", settings_to_list(settings));
}
