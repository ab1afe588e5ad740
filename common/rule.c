#include "common/rule.h"

#include "common/dict.h"
#include "common/text.h"

#define LABEL_LIMIT 63
#define RULE_TEXT_LIMIT 1024

char *host_normalize(const char *name) {
    if (strlen(name) > RULE_TEXT_LIMIT || !g_utf8_validate(name, -1, NULL))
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
        if (!host)
            return error_set(error, ERROR_INVALID,
                             "%s is not a rule: write one host, *.host, address or CIDR range, with an optional :port, "
                             "such as example.com, *.example.com:8443, 192.0.2.0/24 or [2001:db8::1]:22",
                             shown);
        g_strlcpy(parsed.host, host, sizeof parsed.host);
    } else if (parsed.range.bits == 128) {
        parsed.range.base = address_unwrap(&parsed.range.base);
    }
    guint64 port = 0;
    if (port_text && (!text_to_number(port_text, G_MAXUINT16, &port) || port == 0))
        return error_set(error, ERROR_INVALID, "the port in the rule %s must be one number from 1 to 65535", shown);
    parsed.port = (guint16)port;
    *rule = parsed;
    return true;
}

char *rule_format(const Rule *rule) {
    g_autofree char *target = rule->kind == RULE_RANGE
                                  ? range_format(&rule->range)
                                  : g_strconcat(rule->kind == RULE_SUBDOMAINS ? "*." : "", rule->host, NULL);
    return host_with_port(target, rule->port);
}

static bool port_is_default(guint16 port) {
    return port == 80 || port == 443;
}

bool rule_has_port(const Rule *rule, guint16 port) {
    return rule->port == 0 ? port_is_default(port) : rule->port == port;
}

char *rule_suggest(const char *host, guint16 port) {
    return host_with_port(host, port_is_default(port) ? 0 : port);
}

static bool rules_add(Rules *rules, GVariant *plan, const char *key, bool registry, GError **error) {
    g_auto(GStrv) texts = dict_strings(plan, key);
    for (char **text = texts; *text; text++) {
        Rule rule;
        if (rules->len == RULES_LIMIT)
            return error_set(error, ERROR_LIMIT, "a sandbox can have at most %d rules", RULES_LIMIT);
        if (!rule_parse(*text, &rule, error))
            return false;
        rule.registry = registry;
        g_array_append_val(rules, rule);
    }
    return true;
}

Rules *rules_from_plan(GVariant *plan, GError **error) {
    g_autoptr(Rules) rules = g_array_new(false, false, sizeof(Rule));
    if (!rules_add(rules, plan, "allow", false, error) || !rules_add(rules, plan, "registries", true, error))
        return NULL;
    return g_steal_pointer(&rules);
}

static bool rule_has_name(const Rule *rule, const char *name) {
    if (rule->kind != RULE_SUBDOMAINS)
        return rule->kind == RULE_HOST && str_equal(rule->host, name);
    size_t length = strlen(name);
    size_t suffix = strlen(rule->host);
    return length > suffix + 1 && name[length - suffix - 1] == '.' && str_equal(name + length - suffix, rule->host);
}

static const Rule *rules_at(const Rules *rules, unsigned index) {
    return &g_array_index(rules, Rule, index);
}

bool rules_know_name(const Rules *rules, const char *name) {
    for (unsigned i = 0; i < rules->len; i++)
        if (rule_has_name(rules_at(rules, i), name))
            return true;
    return false;
}

static bool rules_match_name(const Rules *rules, const char *name, guint16 port, bool registries_only) {
    for (unsigned i = 0; i < rules->len; i++) {
        const Rule *rule = rules_at(rules, i);
        if (rule_has_name(rule, name) && rule_has_port(rule, port) && (rule->registry || !registries_only))
            return true;
    }
    return false;
}

bool rules_allow_name(const Rules *rules, const char *name, guint16 port) {
    return rules_match_name(rules, name, port, false);
}

bool rules_allow_address(const Rules *rules, const Address *address, bool own, guint16 port) {
    Address target = address_unwrap(address);
    AddressClass class = address_classify(&target);
    for (unsigned i = 0; i < rules->len; i++) {
        const Rule *rule = rules_at(rules, i);
        if (rule->kind != RULE_RANGE || !rule_has_port(rule, port) || !range_contains(&rule->range, &target))
            continue;
        /* A special address needs a rule that names it: 0.0.0.0/0 opens no private network, and a range that
         * happens to include this machine doesn't open this machine. */
        if (rule->range.bits == 128 || class == ADDRESS_LOOPBACK || !own) {
            if (class == ADDRESS_PUBLIC || class == range_classify(&rule->range))
                return true;
        }
    }
    return false;
}

bool rules_allow_answer(const Rules *rules, const char *name, const Address *address, bool own, guint16 port) {
    AddressClass class = address_classify(address);
    if (!own && (class == ADDRESS_PUBLIC || (class == ADDRESS_PRIVATE && rules_match_name(rules, name, port, true))))
        return true;
    return rules_allow_address(rules, address, own, port);
}
