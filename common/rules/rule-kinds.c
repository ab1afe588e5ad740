#include "common/rules/rule-kinds.h"

#include "common/base/text.h"
#include "common/protocol/network.h"
#include "common/rules/web-rule.h"

#define FINGERPRINT_DIGITS 43

static char *host_port_settle(const char *port, GError **error) {
    guint16 number = 0;
    if (!port_parse(port, &number, error))
        return NULL;
    if (number != NETWORK_RELAY_PORT)
        return host_with_port("127.0.0.1", number);
    error_format(error, ERROR_INVALID, "port %u is taken inside, by the sandbox's gateway", number);
    return NULL;
}

static char *fingerprint_settle(const char *text, GError **error) {
    const char *digest = g_ascii_strncasecmp(text, "SHA256:", strlen("SHA256:")) == 0 ? strchr(text, ':') + 1 : text;
    size_t length = strspn(digest, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "+/");
    if (length == FINGERPRINT_DIGITS && (!digest[length] || str_equal(digest + length, "=")))
        return g_strdup_printf("SHA256:%.*s", FINGERPRINT_DIGITS, digest);
    error_format(error, ERROR_INVALID, "an ssh key is given by its fingerprint, SHA256:..., as `ssh-add -l` shows it");
    return NULL;
}

/* The name isn't quoted: it may be the key itself, given by mistake. */
static char *secret_settle(const char *text, GError **error) {
    if (text_is_name(text))
        return g_strdup(text);
    error_format(error, ERROR_INVALID, "a secret is given by its name, which `sandboxctl secret list` shows");
    return NULL;
}

static char *web_settle(const char *kind, const char *text, GError **error) {
    g_auto(WebRule) web = {0};
    Rule host;
    bool push = str_equal(kind, "allow-push");
    g_autofree char *whole = g_strconcat(push || web_rule_is_meant(text) ? "" : "* ", text, NULL);
    if (!(push ? push_rule_parse : web_rule_parse)(whole, &host, &web, error))
        return NULL;
    g_autofree char *settled = (push ? push_rule_format : web_rule_format)(&host, &web);
    if (strlen(settled) <= RULE_TEXT_LIMIT)
        return g_steal_pointer(&settled);
    error_format(error, ERROR_LIMIT, "a rule is longer than %d bytes", RULE_TEXT_LIMIT);
    return NULL;
}

char *rule_settle(const char *kind, const char *text, GError **error) {
    g_autofree char *shown = text_quote(text);
    guint16 host_port = 0;
    guint16 port = 0;
    Rule rule;
    if (str_equal(kind, "host-port"))
        return host_port_settle(text, error);
    if (str_equal(kind, "publish"))
        return !publication_parse(text, &host_port, &port, error) ? NULL
               : host_port                                        ? g_strdup_printf("%u:%u", host_port, port)
                                                                  : g_strdup_printf("%u", port);
    if (g_strv_contains(CREDENTIAL_KINDS, kind))
        return str_equal(kind, "secret") ? secret_settle(text, error) : fingerprint_settle(text, error);
    if (str_equal(kind, "ask") || str_equal(kind, "allow-push") || web_rule_is_meant(text))
        return web_settle(kind, text, error);
    if (text[0] == '@' && str_equal(kind, "allow") && g_strv_contains(REGISTRY_NAMES, text))
        return g_strdup(text);
    if (text[0] == '@') {
        error_format(
            error, ERROR_INVALID,
            str_equal(kind, "allow")
                ? "%s is no known registry: there are @pypi, @npm, @crates, @go, @maven, @apt, @dockerhub and @ghcr"
                : "%s can only be allowed in a sandbox: name the registry's host here",
            shown);
        return NULL;
    }
    if (!(str_equal(kind, "deny") ? denial_parse : rule_parse)(text, &rule, error))
        return NULL;
    /* A denial without a port covers every port. */
    rule.any_port = rule.any_port && !str_equal(kind, "deny");
    return rule_format(&rule);
}

char *rule_as_line(const char *kind, const char *rule) {
    const char *quote = strchr(rule, ' ') ? "\"" : "";
    for (unsigned i = 0; RULE_KINDS[i]; i++)
        if (str_equal(kind, RULE_KINDS[i]))
            return g_strconcat(STRV(RULE_KEYS)[i], "=", quote, rule, quote, NULL);
    return NULL;
}
