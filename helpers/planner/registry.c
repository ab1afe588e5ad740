/* Rules such as @pypi: the registry that the user's own tool is set up for. */
#include "helpers/planner/registry.h"

#include "common/base/ini.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "common/rules/rule.h"
#include "common/system/credentials.h"

#define CERTIFICATES_LIMIT ((size_t)4 << 20)

static void (*const adders[])(Planner *planner) = {registry_add_pypi,      registry_add_npm,   registry_add_crates,
                                                   registry_add_go,        registry_add_maven, registry_add_apt,
                                                   registry_add_dockerhub, registry_add_ghcr};

void registry_add(Planner *planner, const char *word) {
    planner->alias = word;
    for (size_t i = 0; i < G_N_ELEMENTS(adders); i++)
        if (str_equal(word, REGISTRY_NAMES[i]))
            adders[i](planner);
    planner->alias = NULL;
}

/* Puts ADDRESS_TOKEN in the place of each. Returns the path up to the part after the first, below which the gateway may
 * put a lent secret back; NULL if there is none. */
static char *tokens_replace(GString *address) {
    int start = 0;
    int end = 0;
    g_autoptr(GString) searched = g_string_new(address->str);
    while (address_find_token(searched->str, &start, &end) && strspn(searched->str + start, "!") == 0) {
        g_autofree char *filler = g_strnfill(strlen(ADDRESS_TOKEN), '!');
        g_string_insert(g_string_erase(address, start, end - start), start, ADDRESS_TOKEN);
        g_string_insert(g_string_erase(searched, start, end - start), start, filler);
    }
    const char *path = strchr(strstr(address->str, "://") + strlen("://"), '/');
    const char *token = path ? strstr(path, "/" ADDRESS_TOKEN) : NULL;
    if (!token)
        return NULL;
    const char *next = token + strlen("/" ADDRESS_TOKEN);
    next += *next == '/';
    return g_strndup(path, (size_t)(next - path) + strcspn(next, "/"));
}

char *registry_allow(Planner *planner, const char *url) {
    /* People put a bare @ in a password, so the last one before the path ends the credentials. */
    const char *scheme_end = url ? strstr(url, "://") : NULL;
    if (!scheme_end)
        return NULL;
    const char *authority = scheme_end + 3;
    const char *at = memrchr(authority, '@', strcspn(authority, "/"));
    g_autofree char *plain = g_strdup_printf("%.*s%s", (int)(authority - url), url, at ? at + 1 : authority);
    g_autoptr(GUri) uri = g_uri_parse(plain, G_URI_FLAGS_ENCODED, NULL);
    const char *scheme = uri ? g_uri_get_scheme(uri) : "";
    if (!g_str_has_suffix(scheme, "https") && !g_str_has_suffix(scheme, "http"))
        return NULL;
    guint16 port = g_uri_get_port(uri) > 0 ? (guint16)g_uri_get_port(uri) : 0;
    g_autofree char *text = rule_suggest(g_uri_get_host(uri), port);
    Rule rule;
    if (!rule_parse(text, &rule, NULL) || rule.kind == RULE_SUBDOMAINS || strpbrk(plain, " \t\r\n\"\\"))
        return NULL;
    g_autoptr(GString) address = g_string_new_len(plain, (gssize)strcspn(plain, "?#"));
    g_autofree char *token_path = tokens_replace(address);
    planner->has_address_token |= token_path != NULL;
    if (at || token_path || g_uri_get_query(uri))
        planner_notice(planner, "your login for the registry %s stays outside the sandbox", text);
    bool local = str_equal(rule.host, "localhost") ||
                 (rule.kind == RULE_RANGE && range_classify(&rule.range) == ADDRESS_LOOPBACK);
    guint16 usual_port = g_str_has_suffix(scheme, "https") ? 443 : 80;
    if (local)
        planner_notice(planner, "your registry %s is on this machine, so a sandbox reaches it only with --host-port %u",
                       text, port ? port : usual_port);
    /* A rule for it would allow nothing, and stand in the way of that option. */
    if (local && planner->alias)
        return g_strdup(address->str);
    g_autofree char *spelled = rule_format(&rule);
    planner->base_path = strchr(strstr(address->str, "://") + strlen("://"), '/');
    planner->token_path = token_path;
    planner_add_rule(planner, "allow", spelled);
    planner->base_path = planner->token_path = NULL;
    return g_strdup(address->str);
}

char *registry_share_certificates(Planner *planner, const char *path) {
    g_autofree char *full =
        path && g_str_has_prefix(path, "~/") ? g_strconcat(planner->home, path + 1, NULL) : g_strdup(path);
    g_autofree char *real = full ? planner_resolve(planner, full, NULL) : NULL;
    g_autoptr(GString) text = real ? file_read(AT_FDCWD, real, CERTIFICATES_LIMIT) : NULL;
    if (!text || !strstr(text->str, "BEGIN CERTIFICATE") || strstr(text->str, "PRIVATE KEY") || strchr(real, '\n'))
        return NULL;
    list_add_unique(planner->certificates, real);
    if (!planner_shows(planner, real))
        planner_share(planner, real, SHARE_OPTIONAL);
    return g_steal_pointer(&real);
}

GHashTable *registry_settings_new(void) {
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

static char *value_unquote(const char *value) {
    const char *close = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL;
    return close ? g_strndup(value + 1, (size_t)(close - value - 1)) : g_strdup(value);
}

void registry_read_settings(Planner *planner, const char *path, GHashTable *values) {
    g_autofree char *real = path ? planner_resolve(planner, path, NULL) : NULL;
    g_auto(GStrv) lines = real ? ini_read_lines(real, NULL) : NULL;
    g_autofree char *section = g_strdup("");
    g_autofree char *key = NULL;
    for (char **raw = lines; raw && *raw; raw++) {
        bool indented = g_ascii_isspace(**raw);
        char *line = g_strstrip(*raw);
        /* pip also takes "key: value", while npm has colons in its keys. */
        size_t name = strspn(line, G_CSET_a_2_z "-_");
        char *split = line[name] == ':' && line[name + 1] == ' ' ? line + name : strchr(line, '=');
        if (*line == '\0' || *line == '#' || *line == ';')
            continue;
        if (*line == '[') {
            line += strspn(line, "[ ");
            g_free(section);
            section = g_strconcat(g_strchomp(g_strdelimit(line, "]#", '\0')), ".", NULL);
            g_clear_pointer(&key, g_free);
        } else if (indented && key && (!split || g_str_has_prefix(line + name, "://"))) {
            g_hash_table_insert(values, g_strdup(key), g_strconcat(g_hash_table_lookup(values, key), " ", line, NULL));
        } else if (split) {
            *split = '\0';
            g_free(key);
            key =
                g_strconcat(section, *line == '@' ? g_strchomp(line) : g_strdelimit(g_strchomp(line), "_", '-'), NULL);
            g_hash_table_insert(values, g_strdup(key), value_unquote(g_strstrip(split + 1)));
        }
    }
}

void registry_setenv(Planner *planner, const char *name, const char *value) {
    if (value)
        g_ptr_array_insert(planner->env, 0, g_strconcat(name, "=", value, NULL));
}
