/* Turns the hosts of a draft into rules. */
#include "cli/import/draft.h"
#include "common/base/text.h"
#include "common/rules/rule.h"

static bool means_everything(const char *text) {
    return str_equal(text, "*") || str_equal(text, "*:*");
}

/* A rule names no port without a host, but every name leads to an address. */
static bool port_deny(Draft *draft, const Wish *wish, GError **error) {
    guint16 port = 0;
    if (!port_parse(wish->text + strlen("*:"), &port, error))
        return false;
    for (const char *const *range = STRV("0.0.0.0/0", "::/0"); *range; range++) {
        g_autofree char *rule = host_with_port(*range, port);
        draft_set(draft, "Deny", rule);
    }
    draft_note(draft, NOTE_PLAIN, wish->place,
               "port %u is denied by address, which misses a name that only an upstream proxy can resolve", port);
    return true;
}

/* Of a URL, the whole host is denied. */
static void host_deny(Draft *draft, const Wish *wish) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GUri) uri = g_uri_parse(wish->text, G_URI_FLAGS_PARSE_RELAXED, NULL);
    const char *text = uri && g_uri_get_host(uri) ? g_uri_get_host(uri) : wish->text;
    g_autofree char *rule = g_str_has_prefix(text, "*:") ? NULL : rule_settle("deny", text, &error);
    if (rule)
        draft_set(draft, "Deny", rule);
    else if (error || !port_deny(draft, wish, &error))
        draft_note(draft, NOTE_WIDER, wish->place, "%s", error->message);
}

static bool rule_is_local(const Rule *rule) {
    return rule->kind == RULE_RANGE ? range_classify(&rule->range) == ADDRESS_LOOPBACK
                                    : str_equal(rule->host, "localhost");
}

static void host_allow(Draft *draft, const Wish *wish) {
    g_autoptr(GError) error = NULL;
    g_autofree char *shown = text_quote(wish->text);
    Rule rule;
    if (means_everything(wish->text)) {
        draft_set(draft, "Network", "open");
        draft_note(draft, NOTE_PLAIN, wish->place, "%s opens every public host; a private address needs a rule", shown);
    } else if (g_str_has_prefix(wish->text, "*:")) {
        draft_note(draft, NOTE_OMITTED, wish->place, "%s opens one port of every host: name the hosts instead", shown);
    } else if (!rule_parse(wish->text, &rule, &error)) {
        draft_note(draft, NOTE_OMITTED, wish->place, "%s", error->message);
    } else if (rule_is_local(&rule)) {
        draft_note(draft, NOTE_OMITTED, wish->place,
                   "%s inside is the sandbox itself; HostPort= brings in a service of this machine", shown);
    } else {
        rule.any_port = rule.port == 0;
        g_autofree char *text = rule_format(&rule);
        draft_set(draft, "Allow", text);
    }
}

void draft_settle_hosts(Draft *draft) {
    const Wish *closed = NULL;
    for (unsigned i = 0; i < draft->wishes[WISH_DENY_HOST]->len; i++) {
        Wish *wish = draft->wishes[WISH_DENY_HOST]->pdata[i];
        if (means_everything(g_strstrip(wish->text)))
            closed = wish;
        else
            host_deny(draft, wish);
    }
    if (closed)
        draft_set(draft, "Network", "none");
    for (unsigned i = 0; i < draft->wishes[WISH_ALLOW_HOST]->len; i++) {
        Wish *wish = draft->wishes[WISH_ALLOW_HOST]->pdata[i];
        g_strstrip(wish->text);
        if (closed)
            draft_note(draft, NOTE_OMITTED, wish->place, "%s denies every host, and a denial wins", closed->place);
        else
            host_allow(draft, wish);
    }
}
