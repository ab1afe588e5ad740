#include "gateway/inspect/registry.h"

#include "common/layout.h"

enum {
    UNAUTHORIZED = 401,
    FORBIDDEN = 403,
    NOT_FOUND = 404,
};

static bool clause_is_registry(const Clause *clause, const WebRequest *request) {
    return clause->read_only && clause_has_host(clause, request->host, request->port);
}

/* Anywhere else, the key could end up in the log of a stranger's part of the same host. */
bool registry_takes_key(const Rules *rules, const WebRequest *request, const char *target) {
    const WebPath *path = request->path;
    if (!request_reads(request) ||
        !g_strv_equal((const char *const *)path->literal, (const char *const *)path->resolved))
        return false;
    for (unsigned i = 0; i < rules->clauses->len; i++) {
        const Clause *clause = rules_at(rules, i);
        const char *prefix = dict_string(clause->source, "token-path");
        if (prefix && clause_is_registry(clause, request) && g_str_has_prefix(target, prefix) &&
            (g_str_has_suffix(prefix, "/") || strchr("/?", target[strlen(prefix)])))
            return true;
    }
    return false;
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
