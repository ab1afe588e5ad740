/* Decides each HTTP request to a host that is a registry, or has a secret or a rule for methods, paths or pushes. */
#pragma once

#include "common/rules/verdict.h"

typedef struct {
    const char *host;
    guint16 port;
    const char *method;
    const WebPath *path;
    GStrv refs;    /* those that a push changes; NULL if they could not be read */
    bool has_body; /* or it asks for a websocket */
} WebRequest;

/* Whether the gateway must see the requests to this host and port. */
bool rules_inspect(const Rules *rules, const char *host, guint16 port);
/* Whether that is only because it is a registry, so that any GET or HEAD without a body may pass. */
bool rules_only_read(const Rules *rules, const char *host, guint16 port);
bool request_reads(const WebRequest *request);
bool request_is_push(const WebRequest *request);
/* A host that the owner would be asked about counts as approved. */
Verdict verdict_for_request(const Rules *rules, const WebRequest *request);
/* The narrowest rule that allows the method and path, and for a push, that one ref. NULL if none can. */
char *request_suggest(const WebRequest *request, const char *ref);
