#include "common/rules/web-verdict.h"

#include "common/protocol/layout.h"
#include "common/rules/known-secrets.h"

#define READING_METHODS STRV("GET", "HEAD", "OPTIONS")
#define BRANCHES "refs/heads/"

static bool host_has_request_rules(const Rules *rules, const char *host, guint16 port) {
    for (unsigned i = 0; i < rules->clauses->len; i++) {
        const Clause *clause = rules_at(rules, i);
        if ((clause->web.path || clause->role == ROLE_SECRET) && clause_has_host(clause, host, port))
            return true;
    }
    return false;
}

/* With an open network, there are other places to upload to. */
static bool host_is_read_only(const Rules *rules, const char *host, guint16 port) {
    bool registry = false;
    for (unsigned i = 0; rules->mode != MODE_OPEN && i < rules->clauses->len; i++) {
        const Clause *clause = rules_at(rules, i);
        bool allows = (clause->role == ROLE_ALLOW && !clause->web.path) || clause->role == ROLE_HOST_PORT;
        if (!allows || !clause_has_host(clause, host, port))
            continue;
        if (!clause->read_only)
            return false;
        registry = true;
    }
    return registry;
}

bool rules_inspect(const Rules *rules, const char *host, guint16 port) {
    return host_has_request_rules(rules, host, port) || host_is_read_only(rules, host, port);
}

bool rules_only_read(const Rules *rules, const char *host, guint16 port) {
    return !host_has_request_rules(rules, host, port) && host_is_read_only(rules, host, port);
}

bool request_reads(const WebRequest *request) {
    return g_strv_contains(READING_METHODS, request->method) && !request->has_body;
}

bool request_is_push(const WebRequest *request) {
    return !g_strv_contains(READING_METHODS, request->method) &&
           web_pattern_catches((char **)STRV("**", "git-receive-pack"), request->path);
}

/* Before a large push, git sends one that changes nothing. */
static bool request_is_probe(const WebRequest *request) {
    return str_equal(request->method, "POST") && request->refs && !request->refs[0];
}

static bool method_fits(const WebRule *rule, const char *method) {
    return !rule->methods[0] || g_strv_contains((const char *const *)rule->methods, method);
}

/* Whether the request is for that endpoint of the rule's repository. Forges ignore the case of its name. */
static bool repository_fits(const WebRule *rule, const WebPath *path, const char *const *endpoint) {
    unsigned count = g_strv_length(path->literal);
    unsigned tail = g_strv_length((char **)endpoint);
    if (count <= tail || !g_strv_equal((const char *const *)path->literal, (const char *const *)path->resolved) ||
        !g_strv_equal((const char *const *)path->literal + count - tail, endpoint))
        return false;
    g_auto(GStrv) repository = repository_of(path->literal, count - tail);
    return web_segments_match(rule->path, repository, true);
}

static bool branch_fits(const char *pattern, const char *ref) {
    if (!pattern || g_str_has_prefix(pattern, "refs/"))
        return !pattern || stars_match(pattern, ref, false);
    return g_str_has_prefix(ref, BRANCHES) && stars_match(pattern, ref + strlen(BRANCHES), false);
}

static const Clause *push_rule_find(const Rules *rules, const WebRequest *request, const char *ref) {
    for (unsigned i = 0; i < rules->clauses->len; i++) {
        const Clause *clause = rules_at(rules, i);
        if (clause->role == ROLE_PUSH && clause_has_host(clause, request->host, request->port) &&
            repository_fits(&clause->web, request->path, STRV("git-receive-pack")) &&
            (ref ? branch_fits(clause->web.branch, ref) : !clause->web.branch || request_is_probe(request)))
            return clause;
    }
    return NULL;
}

/* The rule for the last ref, if each has one. */
static const Clause *push_covered(const Rules *rules, const WebRequest *request) {
    if (!str_equal(request->method, "POST"))
        return NULL;
    const Clause *found = push_rule_find(rules, request, NULL);
    if (found || !request->refs)
        return found;
    for (char **ref = request->refs; *ref; ref++)
        if (!(found = push_rule_find(rules, request, *ref)))
            break;
    return found;
}

static bool request_posts_to(const WebRequest *request, const char *const *paths) {
    for (; *paths && str_equal(request->method, "POST"); paths++) {
        g_auto(GStrv) pattern = web_pattern_parse(*paths, NULL);
        if (web_pattern_allows(pattern, request->path) && web_segments_match(pattern, request->path->unsplit, false))
            return true;
    }
    return false;
}

static bool request_uploads(const WebRequest *request) {
    const char *const *paths = known_uploads(request->host);
    for (; paths && *paths && !g_strv_contains(READING_METHODS, request->method); paths++) {
        g_auto(GStrv) pattern = web_pattern_parse(*paths, NULL);
        if (web_pattern_catches(pattern, request->path))
            return true;
    }
    return false;
}

static bool secret_guards(const Clause *clause, const WebRequest *request) {
    const KnownSecret *known = known_secret_find(dict_string(clause->source, "secret"));
    if (request_uploads(request))
        return true;
    if (!known || g_strv_contains(READING_METHODS, request->method))
        return false;
    if (!known->reading_posts)
        return str_equal(known->guarded_host, request->host);
    /* GitHub's API has paths that end in a name of the caller's choice, such as a workflow's. */
    bool api = g_str_has_prefix(request->host, "api.") || g_str_has_prefix(request->host, "uploads.");
    return (api && known->hosts) || !request_posts_to(request, known->reading_posts);
}

/* Elsewhere on the registry's host, a path that ends in the same way could be that of a call which writes. */
static bool request_posts_to_registry(const WebRequest *request, const Clause *clause, const char *const *paths) {
    for (; *paths && str_equal(request->method, "POST"); paths++) {
        const char *base = dict_string(clause->source, "base-path");
        g_autofree char *target = g_build_path("/", "/", base ? base : "", *paths + strlen("/**"), NULL);
        g_auto(WebPath) path = {0};
        if (web_path_parse(target, &path) &&
            g_strv_equal((const char *const *)path.unsplit, (const char *const *)request->path->unsplit))
            return true;
    }
    return false;
}

/* npm's audit is a POST, and so is a fetch from an index of crates that is a git repository. */
static bool registry_grants(const Clause *clause, const WebRequest *request) {
    const char *alias = dict_string(clause->source, "alias");
    if (request_reads(request))
        return true;
    if (str_equal(alias, "@npm"))
        return request_posts_to_registry(request, clause, known_secret_find("npm")->reading_posts);
    return str_equal(alias, "@crates") && request_posts_to_registry(request, clause, STRV("/**/git-upload-pack"));
}

/* What the rules for a host say of one request. */
typedef struct {
    const Clause *denial;
    const Clause *approval; /* the owner's earlier answer */
    const Clause *question;
    const Clause *guard; /* a secret that makes a write ask */
    const Clause *grant;
    const Clause *secret;
    const Clause *registry;
    bool spelled_out; /* a rule that allows it names its method */
    bool narrowed;    /* the host has rules that allow some requests */
    bool fenced;      /* it has any rule that lets some requests through */
    bool limits_pushes;
    bool beyond_pushes; /* a rule that restricts it is not just about pushes */
} Findings;

static void allowance_note(Findings *found, const Clause *clause, const WebRequest *request) {
    bool answer = str_equal(dict_string(clause->source, "origin"), ORIGIN_APPROVAL);
    bool fits = method_fits(&clause->web, request->method) && web_pattern_allows(clause->web.path, request->path);
    found->narrowed |= !answer;
    found->spelled_out |= fits && clause->web.methods[0];
    if (fits)
        *(answer ? &found->approval : &found->grant) = clause;
}

static bool push_rule_grants(const WebRule *rule, const WebRequest *request) {
    if (!str_equal(request->method, "POST"))
        return str_equal(request->method, "GET") && repository_fits(rule, request->path, STRV("info", "refs"));
    return repository_fits(rule, request->path, STRV("git-upload-pack")) ||
           repository_fits(rule, request->path, STRV("git-receive-pack"));
}

static void clause_note(Findings *found, const Clause *clause, const WebRequest *request) {
    const WebRule *web = &clause->web;
    bool restricts = clause->role == ROLE_DENY || clause->role == ROLE_ASK;
    found->fenced |= web->path && clause->role != ROLE_DENY;
    if (restricts && web->path && method_fits(web, request->method) && web_pattern_catches(web->path, request->path)) {
        *(clause->role == ROLE_DENY ? &found->denial : &found->question) = clause;
        found->beyond_pushes |= !g_strv_contains((const char *const *)web->path, "git-receive-pack");
    } else if (clause->role == ROLE_ALLOW && web->path) {
        allowance_note(found, clause, request);
    } else if (clause->read_only) {
        found->registry = clause;
        found->fenced = true;
        found->grant = registry_grants(clause, request) ? clause : found->grant;
    } else if (clause->role == ROLE_ALLOW) {
        found->grant = clause;
    } else if (clause->role == ROLE_PUSH) {
        found->limits_pushes = true;
        found->grant = push_rule_grants(web, request) ? clause : found->grant;
    } else if (clause->role == ROLE_SECRET) {
        found->secret = clause;
        found->guard = secret_guards(clause, request) ? clause : found->guard;
    }
}

Verdict verdict_for_request(const Rules *rules, const WebRequest *request) {
    Verdict verdict = verdict_for_host(rules, request->host, request->port);
    Findings found = {0};
    if (verdict.outcome == OUTCOME_DENY)
        return verdict;
    for (unsigned i = 0; i < rules->clauses->len; i++)
        if (clause_has_host(rules_at(rules, i), request->host, request->port))
            clause_note(&found, rules_at(rules, i), request);
    if (found.denial)
        return (Verdict){OUTCOME_DENY, found.denial->admin ? "policy" : "denied", found.denial};
    bool push = request_is_push(request);
    const Clause *exception = push ? push_covered(rules, request) : found.approval;
    if (exception)
        return (Verdict){OUTCOME_ALLOW, NULL, exception};
    /* A secret, or an open network, allows a whole host only until rules say which requests. */
    bool whole = !found.narrowed && (found.secret || rules->mode == MODE_OPEN || !found.fenced);
    if (!found.grant && !found.question && !whole)
        return (Verdict){OUTCOME_DENY, found.registry ? "read-only" : "unlisted-request"};
    bool probe = push && request_is_probe(request) && !found.beyond_pushes;
    bool guarded = push ? found.guard || found.limits_pushes : found.guard && !found.spelled_out;
    if (!probe && (found.question || guarded))
        return (Verdict){OUTCOME_ASK, NULL, found.question ? found.question : found.guard};
    return (Verdict){OUTCOME_ALLOW, NULL, found.grant ? found.grant : found.secret};
}

char *request_suggest(const WebRequest *request, const char *ref) {
    g_autofree char *host = rule_suggest(request->host, request->port);
    unsigned count = g_strv_length(request->path->resolved);
    Address address;
    /* Rules for requests take only names. */
    if (address_parse(request->host, &address))
        return request_is_push(request) ? NULL : g_steal_pointer(&host);
    if (!request_is_push(request)) {
        g_autofree char *path = web_path_join(request->path->resolved);
        g_autofree char *text = g_strconcat(request->method, " ", host, path, NULL);
        return rule_settle("allow", text, NULL);
    }
    g_auto(GStrv) repository = g_strdupv(request->path->resolved);
    if (count > 0)
        g_clear_pointer(&repository[count - 1], g_free);
    g_autofree char *path = web_path_join(repository);
    bool branch = ref && g_str_has_prefix(ref, BRANCHES) && !g_str_has_prefix(ref, BRANCHES "refs/");
    g_autofree char *text = g_strconcat(host, path, ref ? ":" : NULL, branch ? ref + strlen(BRANCHES) : ref, NULL);
    /* The sandbox chose these names, so they must not read as a pattern. */
    bool literal = !strchr(path, ':') && (!ref || (g_str_has_prefix(ref, "refs/") && !strchr(ref, '*')));
    return literal ? rule_settle("allow-push", text, NULL) : NULL;
}
