#include "cli/agent/servers.h"

#include "cli/agent/inside.h"
#include "cli/agent/program.h"
#include "cli/agent/redact.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"

#define SERVERS_LIMIT 64
#define VARIABLE_BLOCKS STRV("env", "environment")
#define HEADER_BLOCKS STRV("headers", "http_headers")
#define WORD_LISTS STRV("command", "args")
#define REFERENCE "\\$\\{(\\w+)\\}|\\{env:(\\w+)\\}|\"(?:\\w+ )?\\$(\\w+)\"|\"bearer_token_env_var\":\"(\\w+)\""

typedef struct {
    Launch *launch;
    const char *name;
    const char *sandbox;
    json_object *settings;
    json_object *original;
    GUri *address; /* NULL for a program */
} Server;

static const char *member_text(json_object *object, const char *key) {
    json_object *value = json_object_object_get(object, key);
    return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : NULL;
}

static const char *address_of(json_object *server) {
    return member_text(server, member_text(server, "httpUrl") ? "httpUrl" : "url");
}

static void key_ask(const Server *server, const char *variable) {
    g_autofree char *plain = g_ascii_strdown(server->name, -1);
    g_autofree char *secret = g_strdup_printf("mcp-%.40s", g_strcanon(plain, G_CSET_a_2_z G_CSET_DIGITS, '-'));
    g_autofree char *store =
        text_command(STRV("sandboxctl", "secret", "set", secret, "--host",
                          server->address ? g_uri_get_host(server->address) : "HOST", "--env", variable));
    print_message("the MCP server %s needs a key, and yours stays outside. To lend it, run `%s` and `sandboxctl set %s "
                  "--secret %s`, and start the agent again",
                  server->name, store, server->sandbox, secret);
}

/* What stands for a credential that was taken out; NULL, after saying how to get one, if the sandbox has none. variable
 * is NULL unless the settings name one. */
static json_object *placeholder_find(const Server *server, const char *variable, const char *credential) {
    g_autofree char *upper = g_ascii_strup(server->name, -1);
    g_autofree char *own = g_strdup_printf("MCP_%.40s_KEY", g_strcanon(upper, G_CSET_A_2_Z G_CSET_DIGITS, '_'));
    const char *placeholder = variable_get(server->launch->inherited, variable ? variable : own);
    if (!placeholder) {
        key_ask(server, variable ? variable : own);
        return NULL;
    }
    g_autoptr(GRegex) frame =
        g_regex_new("^((bearer|token) |--[\\w-]+=)?\\K.*", G_REGEX_CASELESS | G_REGEX_DOTALL, 0, NULL);
    g_autofree char *text = g_regex_replace_literal(frame, credential, -1, 0, placeholder, 0, NULL);
    return json_object_new_string(text ? text : placeholder);
}

static void block_fill(const Server *server, const char *key, bool has_variables) {
    json_object *original = json_object_object_get(server->original, key);
    json_object *kept = json_object_object_get(server->settings, key);
    if (!json_object_is_type(original, json_type_object) || !kept)
        return;
    json_object_object_foreach(original, name, value) {
        bool is_missing = json_object_is_type(value, json_type_string) && !json_object_object_get(kept, name);
        json_object *placeholder =
            is_missing ? placeholder_find(server, has_variables ? name : NULL, json_object_get_string(value)) : NULL;
        if (placeholder)
            json_object_object_add(kept, name, placeholder);
    }
}

/* The list stays without its credentials unless each has a placeholder. */
static void words_fill(const Server *server, const char *key) {
    json_object *original = json_object_object_get(server->original, key);
    json_object *kept = json_object_object_get(server->settings, key);
    if (!json_object_is_type(original, json_type_array) || json_object_equal(original, kept))
        return;
    g_autoptr(json_object) filled = json_object_new_array();
    const char *before = NULL;
    for (size_t i = 0; i < json_object_array_length(original); i++) {
        json_object *item = json_object_array_get_idx(original, i);
        const char *word = json_object_get_string(item);
        bool secret = word && setting_is_credential(before && *before == '-' ? before : NULL, word);
        json_object *value = secret ? placeholder_find(server, NULL, word) : json_object_get(item);
        if (!json_object_is_type(value, json_type_string))
            return;
        json_object_array_add(filled, value);
        before = word;
    }
    json_object_object_add(server->settings, key, g_steal_pointer(&filled));
}

static void references_check(const Server *server) {
    g_autoptr(GRegex) reference = g_regex_new(REFERENCE, G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_autoptr(GPtrArray) asked = list_new();
    g_regex_match(reference, json_object_to_json_string_ext(server->settings, JSON_C_TO_STRING_PLAIN), 0, &match);
    for (; g_match_info_matches(match); g_match_info_next(match, NULL)) {
        g_autofree char *variable = g_match_info_fetch(match, g_match_info_get_match_count(match) - 1);
        if (variable_get(server->launch->inherited, variable) || list_has(asked, variable))
            continue;
        list_add(asked, variable);
        if (setting_is_credential(variable, "any"))
            key_ask(server, variable);
        else if (getenv(variable))
            print_message("the MCP server %s reads $%s: pass yours with `sandboxctl set %s --env %s`", server->name,
                          variable, server->sandbox, variable);
    }
}

static void host_check(const Server *server) {
    const char *host = g_uri_get_host(server->address);
    int usual = str_equal(g_uri_get_scheme(server->address), "http") ? 80 : 443;
    int port = g_uri_get_port(server->address) > 0 ? g_uri_get_port(server->address) : usual;
    bool is_local = g_strv_contains(STRV("localhost", "127.0.0.1", "::1"), host);
    g_autofree char *target = g_strdup_printf("%s:%d", is_local ? "localhost" : host, port);
    g_autoptr(GVariant) verdict =
        sandbox_call(server->launch->sandbox, "CheckPolicy", value_bytes(target), NULL, NULL, NULL);
    g_auto(GStrv) ports = dict_strings(server->launch->sandbox, "host-ports");
    g_autofree char *rule = text_command(STRV(port == usual ? host : target));
    if (is_local && !g_strv_contains((const char *const *)ports, target))
        print_message(
            "the MCP server %s is on this machine: let the sandbox reach it with `sandboxctl set %s --host-port %d`",
            server->name, server->sandbox, port);
    else if (!is_local && !dict_flag(verdict, "allowed"))
        print_message("the MCP server %s needs its host: run `sandboxctl allow %s %s`", server->name, server->sandbox,
                      rule);
}

/* Such a program fetches the server each time. */
static void launcher_check(const Server *server, const char *program) {
    g_autofree char *name = g_path_get_basename(program);
    const char *registry = g_strv_contains(STRV("npx", "pnpx", "bunx"), name) ? "@npm"
                           : g_strv_contains(STRV("uvx", "pipx"), name)       ? "@pypi"
                                                                              : NULL;
    g_auto(GStrv) allowed = dict_strings(server->launch->sandbox, "registries");
    if (registry && !g_strv_contains((const char *const *)allowed, registry))
        print_message("the MCP server %s is downloaded by %s: allow that with `sandboxctl allow %s %s`", server->name,
                      name, server->sandbox, registry);
    if (str_equal(name, "docker") && !dict_flag(server->launch->sandbox, "containers"))
        print_message("the MCP server %s is a container, which needs `sandboxctl set %s --isolation vm --containers`",
                      server->name, server->sandbox);
}

static void program_check(const Server *server) {
    json_object *command = json_object_object_get(server->settings, "command");
    json_object *first =
        json_object_is_type(command, json_type_array) ? json_object_array_get_idx(command, 0) : command;
    g_autoptr(GError) error = NULL;
    if (!json_object_is_type(first, json_type_string))
        return;
    launcher_check(server, json_object_get_string(first));
    g_autofree char *inside = program_provide_tool(server->launch, json_object_get_string(first), &error);
    if (inside)
        json_object_set_string(first, inside);
    else
        print_message("the MCP server %s cannot run: %s", server->name, error->message);
    for (const char *const *key = WORD_LISTS; *key; key++) {
        json_object *words = json_object_object_get(server->settings, *key);
        size_t count = json_object_is_type(words, json_type_array) ? json_object_array_length(words) : 0;
        for (size_t i = words == command; i < count; i++) {
            const char *word = json_object_get_string(json_object_array_get_idx(words, i));
            if (!word || word[0] != '/' || access(word, F_OK) < 0 || program_provide_script(server->launch, word))
                continue;
            g_autofree char *mount = text_command(STRV("sandboxctl", "mount", server->sandbox, word, "--read-only"));
            print_message("the MCP server %s uses a path that is not shared: run `%s`", server->name, mount);
        }
    }
}

/* False if it can't be kept. */
static bool server_provide(Server *server) {
    const char *address = address_of(server->original);
    json_object *enabled = json_object_object_get(server->original, "enabled");
    if (address && !address_of(server->settings)) {
        print_message("the MCP server %s is left out, since its address has a key; sandboxd can lend one in a header",
                      server->name);
        return false;
    }
    if ((enabled && !json_object_get_boolean(enabled)) ||
        json_object_get_boolean(json_object_object_get(server->original, "disabled")))
        return true;
    g_autoptr(GUri) uri = address ? g_uri_parse(address, G_URI_FLAGS_PARSE_RELAXED, NULL) : NULL;
    server->address = uri && g_uri_get_host(uri) ? uri : NULL;
    references_check(server);
    for (size_t i = 0; i < 2; i++) {
        block_fill(server, VARIABLE_BLOCKS[i], true);
        block_fill(server, HEADER_BLOCKS[i], false);
        words_fill(server, WORD_LISTS[i]);
    }
    if (server->address)
        host_check(server);
    program_check(server);
    return true;
}

void servers_provide(Launch *launch, json_object *settings, json_object *original) {
    for (const char *const *key = SERVER_KEYS; *key; key++) {
        json_object *all = json_object_object_get(original, *key);
        json_object *kept = json_object_object_get(settings, *key);
        unsigned count = 0;
        if (!json_object_is_type(all, json_type_object))
            continue;
        json_object_object_foreach(all, name, definition) {
            Server server = {launch, name, dict_string(launch->sandbox, "name"), json_object_object_get(kept, name),
                             definition};
            bool examined = json_object_is_type(server.settings, json_type_object) && count++ < SERVERS_LIMIT;
            if (examined && !server_provide(&server))
                json_object_object_del(kept, name);
        }
    }
}
