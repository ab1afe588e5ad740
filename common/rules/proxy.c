#include "common/rules/proxy.h"

/* What curl and most others assume. */
#define DEFAULT_PORT 1080
#define TEXT_LIMIT 16384

void proxy_free(Proxy *proxy) {
    g_free(proxy->host);
    g_free(proxy->authorization);
    g_strfreev(proxy->bypass);
    g_free(proxy);
}

static char *authorization_build(const char *login, size_t length) {
    g_autofree char *plain = g_uri_unescape_segment(login, login + length, NULL);
    /* A password with a bare % is meant as it stands. */
    plain = plain ? plain : g_strndup(login, length);
    g_autofree char *pair = g_strconcat(plain, strchr(plain, ':') ? "" : ":", NULL);
    g_autofree char *encoded = g_base64_encode((const guchar *)pair, strlen(pair));
    return g_strconcat("Basic ", encoded, NULL);
}

Proxy *proxy_parse(const char *url, const char *bypass, GError **error) {
    bool has_scheme = g_ascii_strncasecmp(url, "http://", strlen("http://")) == 0;
    const char *authority = url + (has_scheme ? strlen("http://") : 0);
    const char *at = strrchr(authority, '@');
    const char *place = at ? at + 1 : authority;
    g_autofree char *target = g_strndup(place, strcspn(place, "/"));
    Rule rule;
    if (strlen(url) + strlen(bypass ? bypass : "") > TEXT_LIMIT || (!has_scheme && strstr(url, "://")) ||
        !rule_parse(target, &rule, NULL) || rule.kind == RULE_SUBDOMAINS || rule.any_port) {
        error_format(error, ERROR_INVALID, "a proxy must be written as http://[USER:PASSWORD@]HOST:PORT");
        return NULL;
    }
    Proxy proxy = {rule.kind == RULE_HOST ? g_strdup(rule.host) : address_format(&rule.range.base),
                   rule.port ? rule.port : DEFAULT_PORT,
                   at ? authorization_build(authority, (size_t)(at - authority)) : NULL,
                   g_strsplit_set(bypass ? bypass : "", ", \t", -1)};
    return g_memdup2(&proxy, sizeof proxy);
}

static bool bypass_covers(const char *entry, const char *host, guint16 port) {
    Rule rule;
    Address address;
    if (!rule_parse(entry + strspn(entry, "*."), &rule, NULL) || (rule.port != 0 && rule.port != port))
        return str_equal(entry, "*");
    if (address_parse(host, &address))
        return rule.kind == RULE_RANGE && range_contains(&rule.range, &address);
    bool exact = rule_has_name(&rule, host);
    rule.kind = rule.kind == RULE_HOST ? RULE_SUBDOMAINS : rule.kind;
    return exact || rule_has_name(&rule, host);
}

bool proxy_applies(const Proxy *proxy, const char *host, guint16 port) {
    for (char **entry = proxy->bypass; *entry; entry++)
        if (bypass_covers(*entry, host, port))
            return false;
    return true;
}
