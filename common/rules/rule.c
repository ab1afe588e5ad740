#include "common/rules/rule.h"

#include "common/base/text.h"

#include <fnmatch.h>

#define LABEL_LIMIT 63

char *host_normalize(const char *name) {
    if (strlen(name) > RULE_TEXT_LIMIT || !g_utf8_validate(name, -1, NULL))
        return NULL;
    /* The two editions of IDNA give different names for these, so only the xn-- form says which is meant. */
    for (const char *const *letter = STRV("\u00df", "\u1e9e", "\u03c2", "\u200c", "\u200d"); *letter; letter++)
        if (strstr(name, *letter))
            return NULL;
    g_autofree char *ascii = g_str_is_ascii(name) ? g_strdup(name) : g_hostname_to_ascii(name);
    if (!ascii)
        return NULL;
    g_autofree char *host = g_ascii_strdown(ascii, (gssize)strlen(ascii) - g_str_has_suffix(ascii, "."));
    if (strlen(host) > HOST_LIMIT)
        return NULL;
    for (const char *label = host;; label++) {
        size_t length = strspn(label, G_CSET_a_2_z G_CSET_DIGITS "-_");
        if (length == 0 || length > LABEL_LIMIT)
            return NULL;
        /* Resolvers read 2130706433, 127.1 and 0x7f000001 as addresses. */
        if (label[length] == '\0')
            return strspn(label, G_CSET_DIGITS) == length || g_str_has_prefix(label, "0x") ? NULL
                                                                                           : g_steal_pointer(&host);
        label += length;
        if (*label != '.')
            return NULL;
    }
}

char *host_with_port(const char *host, guint16 port) {
    if (port == 0)
        return g_strdup(host);
    return strchr(host, ':') ? g_strdup_printf("[%s]:%u", host, port) : g_strdup_printf("%s:%u", host, port);
}

bool port_parse(const char *text, guint16 *port, GError **error) {
    g_autofree char *shown = text_quote(text);
    guint64 number = 0;
    if (!text_to_number(text, G_MAXUINT16, &number) || number == 0)
        return error_set(error, ERROR_INVALID, "%s is not a port: write a number from 1 to 65535", shown);
    *port = (guint16)number;
    return true;
}

bool publication_parse(const char *text, guint16 *host_port, guint16 *port, GError **error) {
    g_auto(GStrv) parts = g_strsplit(text, ":", 2);
    bool both = parts[0] && parts[1];
    *host_port = 0;
    if ((!both || port_parse(parts[0], host_port, error)) && port_parse(both ? parts[1] : text, port, error))
        return true;
    return error_prefix(error, "a port is published as PORT or HOSTPORT:PORT, always on loopback; ");
}

/* Splits off the port. IPv6 needs brackets for that, unless /BITS ends the address. */
static char *rule_split(const char *text, const char **port) {
    const char *close = text[0] == '[' ? strchr(text, ']') : NULL;
    const char *slash = strchr(text, '/');
    const char *colon = strrchr(close ? close : text, ':');
    bool has_port = colon && (close || (slash && slash < colon) || colon == strchr(text, ':'));
    size_t length = has_port ? (size_t)(colon - text) : strlen(text);
    *port = has_port ? colon + 1 : NULL;
    GString *target = g_string_new_len(text, (gssize)length);
    if (close && (close[1] == '\0' || close[1] == ':' || close[1] == '/')) {
        g_string_erase(target, close - text, 1);
        g_string_erase(target, 0, 1);
    }
    return g_string_free(target, false);
}

static bool rule_refuse_url(const char *text, const char *shown, GError **error) {
    g_autoptr(GUri) uri = g_uri_parse(text, G_URI_FLAGS_PARSE_RELAXED, NULL);
    g_autofree char *host = text_escape(uri && g_uri_get_host(uri) ? g_uri_get_host(uri) : "example.com");
    g_autofree char *rule = rule_suggest(host, uri && g_uri_get_port(uri) > 0 ? (guint16)g_uri_get_port(uri) : 0);
    return error_set(error, ERROR_INVALID, "%s is a URL, and a rule names a whole host: write %s",
                     uri && g_uri_get_userinfo(uri) ? "this" : shown, rule);
}

bool rule_parse(const char *text, Rule *rule, GError **error) {
    g_autofree char *shown = text_quote(text);
    if (strlen(text) > RULE_TEXT_LIMIT)
        return error_set(error, ERROR_LIMIT, "the rule %s is longer than %d bytes", shown, RULE_TEXT_LIMIT);
    if (strstr(text, "://"))
        return rule_refuse_url(text, shown, error);

    Rule parsed = {.kind = RULE_RANGE};
    const char *port_text = NULL;
    g_autofree char *target = rule_split(text, &port_text);
    if (!range_parse(target, &parsed.range)) {
        parsed.kind = g_str_has_prefix(target, "*.") ? RULE_SUBDOMAINS : RULE_HOST;
        g_autofree char *host = host_normalize(target + (parsed.kind == RULE_SUBDOMAINS ? 2 : 0));
        g_autofree char *before = g_strndup(target, strcspn(target, ":/"));
        g_autofree char *named = strchr(text, '/') ? host_normalize(before) : NULL;
        if (named)
            return error_set(error, ERROR_INVALID,
                             "%s is not a rule: a path needs methods before it, as in 'GET,HEAD %s/v1/**'", shown,
                             named);
        if (!host)
            return error_set(error, ERROR_INVALID,
                             "%s is not a rule: write one host, *.host, address or CIDR range, with an optional :port, "
                             "such as example.com, *.example.com:8443, 192.0.2.0/24 or [2001:db8::1]:22%s",
                             shown, g_str_is_ascii(text) ? "" : "; an international name may need its xn-- form");
        g_strlcpy(parsed.host, host, sizeof parsed.host);
    } else if (parsed.range.bits == 128) {
        parsed.range.base = address_unwrap(&parsed.range.base);
    }
    parsed.any_port = str_equal(port_text, "*");
    if (port_text && !parsed.any_port && !port_parse(port_text, &parsed.port, NULL))
        return error_set(error, ERROR_INVALID, "the port in the rule %s must be one number from 1 to 65535, or *",
                         shown);
    *rule = parsed;
    return true;
}

bool denial_parse(const char *text, Rule *rule, GError **error) {
    const char *port = NULL;
    g_autofree char *target = rule_split(text, &port);
    bool starred = strchr(target + (g_str_has_prefix(target, "*.") ? 1 : 0), '*') &&
                   strpbrk(target, G_CSET_a_2_z G_CSET_A_2_Z) && g_str_is_ascii(target);
    g_autofree char *filled = g_strdelimit(g_strdup(target), "*", 'x');
    g_autofree char *sample = g_strconcat(filled, port ? ":" : NULL, port, NULL);
    if (!starred || !rule_parse(sample, rule, NULL) || rule->kind != RULE_HOST || !strchr(rule->host, '.') ||
        strchr(text, '['))
        return rule_parse(text, rule, error);
    rule->kind = RULE_PATTERN;
    for (size_t i = 0; rule->host[i]; i++)
        if (target[i] == '*')
            rule->host[i] = '*';
    return true;
}

char *rule_format(const Rule *rule) {
    g_autofree char *target = rule->kind == RULE_RANGE
                                  ? range_format(&rule->range)
                                  : g_strconcat(rule->kind == RULE_SUBDOMAINS ? "*." : "", rule->host, NULL);
    if (rule->any_port)
        return g_strdup_printf(strchr(target, ':') ? "[%s]:*" : "%s:*", target);
    return host_with_port(target, rule->port);
}

static bool port_is_default(guint16 port) {
    return port == 80 || port == 443;
}

bool rule_has_port(const Rule *rule, guint16 port) {
    return rule->any_port || (rule->port == 0 ? port_is_default(port) : rule->port == port);
}

char *rule_suggest(const char *host, guint16 port) {
    return host_with_port(host, port_is_default(port) ? 0 : port);
}

bool rule_has_name(const Rule *rule, const char *name) {
    if (rule->kind == RULE_PATTERN)
        return fnmatch(rule->host, name, 0) == 0;
    if (rule->kind != RULE_SUBDOMAINS)
        return rule->kind == RULE_HOST && str_equal(rule->host, name);
    size_t length = strlen(name);
    size_t suffix = strlen(rule->host);
    return length > suffix + 1 && name[length - suffix - 1] == '.' && str_equal(name + length - suffix, rule->host);
}
