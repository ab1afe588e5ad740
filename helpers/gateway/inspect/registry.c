#include "helpers/gateway/inspect/registry.h"

#include "common/protocol/layout.h"
#include "common/rules/known-secrets.h"

enum {
    UNAUTHORIZED = 401,
    FORBIDDEN = 403,
    NOT_FOUND = 404,
};

static bool clause_is_registry(const Clause *clause, const WebRequest *request) {
    return clause->read_only && clause_has_host(clause, request->host, request->port);
}

/* Anywhere else, the key could end up in the log of a stranger's part of the same host. */
static const Clause *clause_for_key(const Rules *rules, const WebRequest *request, const char *target) {
    const WebPath *path = request->path;
    if (!request_reads(request) ||
        !g_strv_equal((const char *const *)path->literal, (const char *const *)path->resolved))
        return NULL;
    for (unsigned i = 0; i < rules->clauses->len; i++) {
        const Clause *clause = rules_at(rules, i);
        const char *prefix = dict_string(clause->source, "token-path");
        if (prefix && clause_is_registry(clause, request) && g_str_has_prefix(target, prefix) &&
            (g_str_has_suffix(prefix, "/") || strchr("/?", target[strlen(prefix)])))
            return clause;
    }
    return NULL;
}

/* In a response that must keep its length, the scrubber has padded the mark. */
static char *mark_replace(const char *target, const char *text) {
    const char *mark = strstr(target, ADDRESS_TOKEN);
    if (!mark)
        return NULL;
    const char *rest = mark + strlen(ADDRESS_TOKEN) + strspn(mark + strlen(ADDRESS_TOKEN), "x");
    return g_strdup_printf("%.*s%s%s", (int)(mark - target), target, text, rest);
}

Secret *registry_path_secret(const Rules *rules, const WebRequest *request, const char *target, GPtrArray *secrets) {
    g_autofree char *plain = secrets->len > 0 ? mark_replace(target, ADDRESS_TOKEN) : NULL;
    const Clause *clause = plain ? clause_for_key(rules, request, plain) : NULL;
    if (!clause)
        return NULL;
    const KnownSecret *usual = known_secret_find(dict_string(clause->source, "alias") + strlen("@"));
    for (unsigned i = 0; usual && i < secrets->len; i++)
        if (known_secret_find(((Secret *)secrets->pdata[i])->name) == usual)
            return secrets->pdata[i];
    return secrets->pdata[0];
}

void registry_put_key(Head *request, const char *key, Scrubber *scrubber) {
    g_autofree char *escaped = g_uri_escape_string(key, "=+", false);
    g_autofree char *target = mark_replace(head_get(request, ":path"), escaped);
    head_set(request, ":path", target);
    scrubber_add(scrubber, escaped, ADDRESS_TOKEN);
    /* The registry's pages have the key in their links, and the scrubber wouldn't know a piece of it. */
    head_set(request, "range", NULL);
    head_set(request, "if-range", NULL);
}

/* npm's private packages have a scope, and a registry won't admit to a stranger that they exist. */
static bool path_may_be_private(const WebPath *path) {
    for (char **part = path->resolved; *part; part++)
        if (**part == '@' && !str_equal(*part, "@v") && !str_equal(*part, "@latest"))
            return true;
    return g_strv_contains((const char *const *)path->resolved, ADDRESS_TOKEN);
}

const char *registry_lack(const Rules *rules, const WebRequest *request, unsigned status) {
    if (status != UNAUTHORIZED && status != FORBIDDEN && !(status == NOT_FOUND && path_may_be_private(request->path)))
        return NULL;
    for (unsigned i = 0; i < rules->clauses->len; i++) {
        const Clause *clause = rules_at(rules, i);
        const char *alias = dict_string(clause->source, "alias");
        if (clause_is_registry(clause, request))
            return str_equal(alias, "@npm") ? "npm-login" : str_equal(alias, "@pypi") ? "pypi-login" : "login";
    }
    return NULL;
}
