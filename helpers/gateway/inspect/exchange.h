/* One request and its response: whether it may pass, the keys that go into it, and its entry in the log. */
#pragma once

#include "common/rules/web-verdict.h"
#include "helpers/gateway/inspect/inspection.h"
#include "helpers/gateway/inspect/response.h"

typedef struct {
    Inspection *inspection;
    Head request;
    WebPath path;
    GStrv refs;
    char *target; /* as the client gave it, if a key has been put into it since */
    bool has_body;
    bool unfenced; /* no rule is about its method or path, so only its host was checked */
    bool approved;
    bool asked;
    bool admitted;
    bool logged;
    GPtrArray *secrets; /* the host's, when it was admitted */
    GPtrArray *used;
    Filter filter;
    Head refusal; /* our own response, if it gets one */
    char *explanation;
    GList link;
} Exchange;

/* It stays where it is until exchange_end(), which may be called twice. */
void exchange_begin(Exchange *exchange, Inspection *inspection);
void exchange_end(Exchange *exchange);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Exchange, exchange_end)

/* The steps, in order. One that returns false has reported why, and filled in refusal and explanation. */
bool exchange_check(Exchange *exchange);
/* Whether the verdict needs more of the request's body than this. */
bool exchange_wants_body(Exchange *exchange, const Buffer *body, bool whole);
/* Waits for the owner and for the keys, as needed, and makes the request what goes upstream. */
bool exchange_admit(Exchange *exchange);
bool exchange_respond(Exchange *exchange, Head *response, bool has_body);
/* For a reason that reason_explain() knows. Always returns false. */
bool exchange_refuse(Exchange *exchange, const char *reason, const char *detail);
/* When inspection_open() has failed. Always returns false. */
bool exchange_give_up(Exchange *exchange);

/* Whether the server may get the admitted request twice. */
bool exchange_is_repeatable(const Exchange *exchange);
/* Before it is sent again. Each time counts as a use of its keys. */
void exchange_repeat(Exchange *exchange);
/* Whether the server may take the request's login for that of the whole connection. */
bool exchange_authenticates_connection(const Exchange *exchange);

/* Whether the rules still allow every request that is under way. */
bool exchanges_may_stay(const Inspection *inspection);
