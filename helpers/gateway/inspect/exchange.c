#include "helpers/gateway/inspect/exchange.h"

#include "common/base/budget.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "helpers/gateway/base/daemon.h"
#include "helpers/gateway/inspect/credentials.h"
#include "helpers/gateway/inspect/push.h"
#include "helpers/gateway/inspect/registry.h"
#include "helpers/gateway/passage/ask.h"
#include "helpers/gateway/passage/opening.h"

/* Each use is logged by itself, so faster ones wait. */
#define USES_BURST 2000
#define USES_PER_SECOND 200
#define PATH_SHOWN 2048
#define REFS_SHOWN 64
#define UNAUTHORIZED 401
/* Some servers obey these instead of the request's own method, path or host. */
#define OVERRIDES                                                                                                      \
    STRV("x-http-method-override", "x-http-method", "x-method-override", "x-original-url", "x-rewrite-url",            \
         "x-forwarded-host", "x-host", "forwarded")

void exchange_begin(Exchange *exchange, Inspection *inspection) {
    *exchange = (Exchange){.inspection = inspection, .used = g_ptr_array_new(), .link.data = exchange};
    g_queue_push_tail_link(&inspection->exchanges, &exchange->link);
}

static char *exchange_path(const Exchange *exchange) {
    const char *target = exchange->target ? exchange->target : head_get(&exchange->request, ":path");
    /* An absolute one may have a login. */
    return target && *target == '/' ? g_strndup(target, MIN(strcspn(target, "?#"), PATH_SHOWN)) : NULL;
}

static void uses_log(Exchange *exchange, unsigned status) {
    const Passage *passage = exchange->inspection->passage;
    for (unsigned i = 0; exchange->admitted && !exchange->logged && i < exchange->used->len; i++) {
        g_autofree char *path = exchange_path(exchange);
        Secret *secret = exchange->used->pdata[i];
        if (status == UNAUTHORIZED)
            secret_doubt(secret);
        daemon_tell("use", dict_new("secret", value_text(secret->name), "host", value_text(passage->host), "port",
                                    value_number(passage->port), "method",
                                    value_text(head_get(&exchange->request, ":method")), "path", value_text(path),
                                    "status", value_number(status), "mark", value_number(passage->mark), NULL));
    }
    exchange->logged = true;
}

void exchange_end(Exchange *exchange) {
    if (!exchange->inspection)
        return;
    uses_log(exchange, 0);
    g_queue_unlink(&exchange->inspection->exchanges, &exchange->link);
    head_clear(&exchange->request);
    head_clear(&exchange->refusal);
    web_path_clear(&exchange->path);
    filter_clear(&exchange->filter);
    g_strfreev(exchange->refs);
    g_clear_pointer(&exchange->secrets, g_ptr_array_unref);
    g_ptr_array_unref(exchange->used);
    g_free(exchange->explanation);
    g_free(exchange->target);
    *exchange = (Exchange){0};
}

static WebRequest exchange_request(const Exchange *exchange) {
    const Passage *passage = exchange->inspection->passage;
    return (WebRequest){passage->host,   passage->port,  head_get(&exchange->request, ":method"),
                        &exchange->path, exchange->refs, exchange->has_body};
}

/* The rules that would allow it for good; empty if none can. */
static GPtrArray *exchange_needs(const Exchange *exchange) {
    WebRequest request = exchange_request(exchange);
    bool push = request_is_push(&request);
    GPtrArray *rules = list_new();
    for (char **ref = push ? exchange->refs : (char *[]){"", NULL}; ref && *ref; ref++) {
        char *rule = rules->len < REFS_SHOWN ? request_suggest(&request, push ? *ref : NULL) : NULL;
        if (!rule) {
            g_ptr_array_set_size(rules, 0);
            break;
        }
        g_ptr_array_add(rules, rule);
    }
    return rules;
}

static void advice_add(GString *text, const char *reason, bool push, GPtrArray *needs) {
    if (needs->len > 0) {
        g_autofree char *command = push ? text_command(STRV("set", policy.name, "--allow-push", needs->pdata[0]))
                                        : text_command(STRV("allow", policy.name, needs->pdata[0]));
        g_string_append_printf(text, "To allow it, the user can run this outside the sandbox:\n    sandboxctl %s\n",
                               command);
    }
    if (g_strv_contains(STRV("rejected", "unanswered"), reason))
        g_string_append(text, "If it is sent again, the user is asked again: see `sandboxctl requests`.\n");
    else if (str_equal(reason, "foreign-credential"))
        g_string_append(text,
                        "Send the placeholder from this sandbox's environment in an authentication header, and no "
                        "other key or cookie.\n");
    else if (needs->len == 0)
        g_string_append_printf(text,
                               "The user can see more with `sandboxctl log %s` and `sandboxctl policy show %s`.\n",
                               policy.name, policy.name);
}

static void refusal_build(Exchange *exchange, const char *status, const char *reason, const char *detail,
                          GPtrArray *needs) {
    const Passage *passage = exchange->inspection->passage;
    const char *method = head_get(&exchange->request, ":method");
    WebRequest request = exchange_request(exchange);
    g_autofree char *path = exchange_path(exchange);
    g_autofree char *host = rule_suggest(passage->host, passage->port);
    g_autofree char *what = g_strconcat(method ? method : "a request to", " ", host, path, NULL);
    g_autofree char *shown = text_escape(what);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "sandboxd: %s %s: %s%s%s%s.\n",
                    *status == '5' ? "the sandbox's gateway could not complete" : "the sandbox's policy blocked", shown,
                    reason_explain(reason), detail ? " (" : "", detail ? detail : "", detail ? ")" : "");
    advice_add(text, reason, needs->len > 0 && request_is_push(&request), needs);
    g_autofree char *length = g_strdup_printf("%zu", text->len);
    g_free(exchange->explanation);
    exchange->explanation = g_string_free(text, false);
    head_clear(&exchange->refusal);
    head_set(&exchange->refusal, ":status", status);
    head_set(&exchange->refusal, "content-type", "text/plain; charset=utf-8");
    head_set(&exchange->refusal, "content-length", length);
    head_set(&exchange->refusal, "x-sandboxd-reason", reason);
    if (str_equal(method, "HEAD"))
        *exchange->explanation = '\0';
}

bool exchange_refuse(Exchange *exchange, const char *reason, const char *detail) {
    const Passage *passage = exchange->inspection->passage;
    WebRequest request = exchange_request(exchange);
    bool failed = g_strv_contains(STRV("secret", "response"), reason);
    bool lacks_rule = g_strv_contains(STRV("unlisted-request", "read-only", "rejected", "unanswered"), reason);
    g_autoptr(GPtrArray) needs = lacks_rule ? exchange_needs(exchange) : list_new();
    g_autofree char *path = exchange_path(exchange);
    g_autofree char *shown = detail ? text_escape(detail) : NULL;
    /* An answer outweighs a rule that asks, and a plain rule does not. */
    if (exchange->asked && !request_is_push(&request))
        g_ptr_array_set_size(needs, 0);
    refusal_build(exchange, failed ? "502" : str_equal(reason, "malformed") ? "400" : "403", reason, shown, needs);
    daemon_report(&(Egress){failed ? "fail" : "deny", reason, "http", passage->host, passage->port, NULL, detail,
                            request.method, path, needs->len > 0 && !request_is_push(&request) ? needs->pdata[0] : NULL,
                            passage->mark});
    return false;
}

bool exchange_give_up(Exchange *exchange) {
    g_autoptr(GPtrArray) needs = list_new();
    /* Its key never left. */
    exchange->logged = true;
    refusal_build(exchange, "502", exchange->inspection->failure, NULL, needs);
    return false;
}

static bool authority_agrees(const Exchange *exchange, const char *authority) {
    const Passage *passage = exchange->inspection->passage;
    g_autofree char *own = host_with_port(passage->host, passage->port);
    g_autofree char *bare = g_strndup(own, (size_t)(strrchr(own, ':') - own));
    Rule named;
    if (!passage->named)
        return str_equal(authority, own) || str_equal(authority, bare);
    return g_str_is_ascii(authority) && rule_parse(authority, &named, NULL) && named.kind == RULE_HOST &&
           !named.any_port && !strchr(authority, '[') && str_equal(named.host, passage->host) &&
           (named.port == 0 || named.port == passage->port);
}

/* Each request of a connection gets the check that its first had. */
static bool hosts_check(Exchange *exchange) {
    const Passage *passage = exchange->inspection->passage;
    Head *request = &exchange->request;
    const char *target = head_get(request, ":path");
    g_autofree char *other = NULL;
    if (!target || str_equal(head_get(request, ":method"), "CONNECT") || head_count(request, "host") > 1)
        return exchange_refuse(exchange, "malformed", "it needs a path, and one Host");
    if (passage->named && !head_get(request, "host") && !head_get(request, ":authority"))
        head_set(request, "Host", passage->host);
    for (const char *const *field = STRV("host", ":authority"); *field; field++) {
        const char *host = head_get(request, *field);
        g_autofree char *text = host ? g_strdup_printf("GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", target, host) : NULL;
        if (text && opening_check(passage, (const guint8 *)text, strlen(text), &other) != SNIFF_HTTP1)
            return exchange_refuse(exchange, "name-mismatch", other);
        g_clear_pointer(&other, g_free);
    }
    return true;
}

/* Rules and secrets are for the full name, and the server may have another site under the short one. */
static void alias_complete(Exchange *exchange) {
    const Passage *passage = exchange->inspection->passage;
    Head *request = &exchange->request;
    for (Field *field = request->fields; passage->alias && field < request->fields + request->count; field++) {
        if (!field_is(field, "host") && !field_is(field, ":authority"))
            continue;
        size_t length = strcspn(field->value, ":");
        g_autofree char *name = g_strndup(field->value, length);
        g_autofree char *full = g_strconcat(passage->host, field->value + length, NULL);
        if (value_is(name, passage->alias))
            string_set(&field->value, full);
    }
}

bool exchange_check(Exchange *exchange) {
    const Head *request = &exchange->request;
    exchange->unfenced = !exchange->inspection->client.tls && !passage_needs_inspection(exchange->inspection->passage);
    if (exchange->unfenced)
        return hosts_check(exchange);
    alias_complete(exchange);
    const char *method = head_get(request, ":method");
    const char *target = head_get(request, ":path");
    const char *scheme = head_get(request, ":scheme");
    if (!method || !target || *target != '/' || strspn(method, G_CSET_A_2_Z "-") != strlen(method) ||
        str_equal(method, "CONNECT") || (scheme && !str_equal(scheme, "https")))
        return exchange_refuse(exchange, "malformed", "it needs a method and a plain path");
    if (head_count(request, "host") > 1 || !(head_get(request, "host") || head_get(request, ":authority")))
        return exchange_refuse(exchange, "malformed", "it needs one Host");
    for (const Field *field = request->fields; field < request->fields + request->count; field++) {
        g_autofree char *name = g_strdelimit(g_ascii_strdown(field->name, -1), "_", '-');
        bool disguised = strchr(field->name, '_') && g_strv_contains(STRV("content-length", "transfer-encoding"), name);
        if (g_strv_contains(STRV("host", ":authority"), name) && !authority_agrees(exchange, field->value))
            return exchange_refuse(exchange, "name-mismatch", NULL);
        if (disguised || g_strv_contains(OVERRIDES, name))
            return exchange_refuse(exchange, "malformed", name);
    }
    if (query_has(target, STRV("_method", "httpmethod")))
        return exchange_refuse(exchange, "malformed", "its query names another method");
    return web_path_parse(target, &exchange->path) || exchange_refuse(exchange, "ambiguous-path", NULL);
}

bool exchange_wants_body(Exchange *exchange, const Buffer *body, bool whole) {
    WebRequest request = exchange_request(exchange);
    return !exchange->unfenced && request_is_push(&request) && !head_get(&exchange->request, "content-encoding") &&
           !exchange->refs && !push_parse((Bytes){buffer_data(body), buffer_size(body)}, whole, &exchange->refs);
}

static Verdict exchange_verdict(const Exchange *exchange) {
    WebRequest request = exchange_request(exchange);
    Verdict verdict = verdict_for_request(policy.rules, &request);
    if (verdict.outcome == OUTCOME_ASK && exchange->approved)
        verdict.outcome = OUTCOME_ALLOW;
    return verdict;
}

static bool exchange_is_undecided(void *exchange) {
    return exchange_verdict(exchange).outcome == OUTCOME_ASK;
}

/* The owner must see all that they approve. */
static const char *owner_ask(Exchange *exchange) {
    WebRequest request = exchange_request(exchange);
    g_autofree char *path = web_path_join(exchange->path.literal);
    bool push = request_is_push(&request);
    bool listed = push && exchange->refs && g_strv_length(exchange->refs) <= REFS_SHOWN;
    exchange->asked = true;
    if (strlen(path) > PATH_SHOWN)
        return "ambiguous-path";
    GVariant *about = dict_new("method", value_text(request.method), "path", value_text(path), "push", value_flag(push),
                               "refs", listed ? value_texts((const char *const *)exchange->refs) : NULL, NULL);
    return question_ask(exchange->inspection->passage, about, exchange_is_undecided, exchange, &exchange->approved);
}

static Secret *exchange_path_secret(const Exchange *exchange) {
    WebRequest request = exchange_request(exchange);
    return registry_path_secret(policy.rules, &request, head_get(&exchange->request, ":path"), exchange->secrets);
}

static bool secrets_gather(Exchange *exchange) {
    const Passage *passage = exchange->inspection->passage;
    g_clear_pointer(&exchange->secrets, g_ptr_array_unref);
    g_ptr_array_set_size(exchange->used, 0);
    exchange->secrets = secrets_for(passage->host, passage->port);
    const char *foreign =
        exchange->secrets->len > 0 ? credentials_check(&exchange->request, exchange->secrets, exchange->used) : NULL;
    if (foreign)
        return exchange_refuse(exchange, "foreign-credential", foreign);
    Secret *in_path = exchange_path_secret(exchange);
    if (in_path && !g_ptr_array_find(exchange->used, in_path, NULL))
        g_ptr_array_add(exchange->used, in_path);
    return exchange->used->len == 0 || exchange->inspection->client.tls || exchange_refuse(exchange, "cleartext", NULL);
}

/* Each step may wait. */
static bool admission_try(Exchange *exchange) {
    static Budget uses;
    Verdict verdict = exchange_verdict(exchange);
    if (verdict.outcome == OUTCOME_DENY)
        return exchange_refuse(exchange, verdict.reason, NULL);
    if (!secrets_gather(exchange))
        return false;
    const char *refusal = verdict.outcome == OUTCOME_ASK ? owner_ask(exchange) : NULL;
    if (refusal)
        return exchange_refuse(exchange, refusal, NULL);
    for (unsigned i = 0; i < exchange->used->len; i++) {
        while (!budget_take(&uses, USES_BURST, USES_PER_SECOND))
            fiber_sleep(SECONDS / USES_PER_SECOND);
        daemon_await_room();
    }
    /* Also those that it doesn't carry: the host may show what an earlier request gave it. */
    for (unsigned i = 0; i < exchange->secrets->len; i++)
        if (!secret_fetch(exchange->secrets->pdata[i]))
            return exchange_refuse(exchange, "secret", ((Secret *)exchange->secrets->pdata[i])->name);
    return true;
}

static bool exchange_may_stay(const Exchange *exchange) {
    if (!exchange->admitted)
        return true;
    const Passage *passage = exchange->inspection->passage;
    if (exchange->unfenced)
        return !passage_needs_inspection(passage);
    g_autoptr(GPtrArray) secrets = secrets_for(passage->host, passage->port);
    for (unsigned i = 0; i < exchange->used->len; i++)
        if (!g_ptr_array_find(secrets, exchange->used->pdata[i], NULL))
            return false;
    /* It was not checked, and its response isn't searched, for a secret that came later. */
    for (unsigned i = 0; i < secrets->len; i++)
        if (!g_ptr_array_find(exchange->secrets, secrets->pdata[i], NULL))
            return false;
    return exchange_verdict(exchange).outcome == OUTCOME_ALLOW;
}

bool exchange_admit(Exchange *exchange) {
    if (exchange->unfenced) {
        exchange->admitted = true;
        if (!exchange_may_stay(exchange))
            return exchange_refuse(exchange, "withdrawn", NULL);
        return true;
    }
    for (bool settled = false; !settled;) {
        unsigned changes = policy.changes;
        if (!admission_try(exchange))
            return false;
        settled = changes == policy.changes && exchange_verdict(exchange).outcome == OUTCOME_ALLOW;
    }
    exchange->admitted = true;
    if (exchange->secrets->len == 0)
        return true;
    Scrubber *scrubber = exchange->filter.scrubber = scrubber_new();
    credentials_swap(&exchange->request, exchange->secrets, scrubber);
    filter_request(&exchange->request);
    const Secret *in_path = exchange_path_secret(exchange);
    if (in_path) {
        exchange->target = g_strdup(head_get(&exchange->request, ":path"));
        registry_put_key(&exchange->request, in_path->values->pdata[0], scrubber);
    }
    for (unsigned i = 0; i < exchange->secrets->len; i++) {
        const Secret *secret = exchange->secrets->pdata[i];
        for (unsigned j = 0; j < secret->values->len; j++)
            scrubber_add_key(scrubber, secret->values->pdata[j],
                             secret == in_path ? ADDRESS_TOKEN : secret->placeholder);
    }
    return true;
}

bool exchange_respond(Exchange *exchange, Head *response, bool has_body) {
    const Passage *passage = exchange->inspection->passage;
    WebRequest request = exchange_request(exchange);
    bool anonymous =
        !exchange->unfenced && exchange->secrets->len == 0 && !head_get(&exchange->request, "authorization");
    const char *lack = anonymous ? registry_lack(policy.rules, &request, head_status(response)) : NULL;
    if (lack)
        passage_report(passage, "fail", lack, NULL);
    if (exchange->target)
        head_set(response, "accept-ranges", NULL);
    uses_log(exchange, head_status(response));
    return filter_head(&exchange->filter, response, has_body) ||
           exchange_refuse(exchange, "response", "it is compressed in a way that hides an echo of the key");
}

/* The owner may have approved it for one time. */
bool exchange_is_repeatable(const Exchange *exchange) {
    const Head *request = &exchange->request;
    return g_strv_contains(STRV("GET", "HEAD", "OPTIONS"), head_get(request, ":method")) && !exchange->has_body &&
           !head_get(request, "upgrade") && !exchange->asked;
}

void exchange_repeat(Exchange *exchange) {
    uses_log(exchange, 0);
    exchange->logged = false;
}

/* NTLM and Negotiate do, and an unknown scheme might. */
bool exchange_authenticates_connection(const Exchange *exchange) {
    const Head *request = &exchange->request;
    for (const Field *field = request->fields; field < request->fields + request->count; field++) {
        if (!field_is(field, "authorization") && !field_is(field, "proxy-authorization"))
            continue;
        size_t length = strcspn(field->value, " \t");
        g_autofree char *scheme = g_ascii_strdown(field->value, (gssize)length);
        if (field->value[length] && !g_strv_contains(STRV("basic", "bearer", "token"), scheme))
            return true;
    }
    return false;
}

bool exchanges_may_stay(const Inspection *inspection) {
    for (GList *link = inspection->exchanges.head; link; link = link->next)
        if (!exchange_may_stay(link->data))
            return false;
    return true;
}
