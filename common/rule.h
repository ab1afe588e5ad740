/* Egress rules, and the one matcher that the daemon and the gateway share. */
#pragma once

#include "common/address.h"

#define HOST_LIMIT 253
#define RULES_LIMIT 1024

typedef enum {
    RULE_HOST,
    RULE_SUBDOMAINS,
    RULE_RANGE,
} RuleKind;

typedef struct {
    RuleKind kind;
    char host[HOST_LIMIT + 1];
    Range range;
    guint16 port;  /* 0 stands for 80 and 443 */
    bool registry; /* the user's own package registry, which may be on a private network */
} Rule;

/* Lower case, ASCII and without a final dot; NULL if it is no host name. */
char *host_normalize(const char *name);
/* HOST, or HOST:PORT unless the port is 0, with brackets where IPv6 needs them. */
char *host_with_port(const char *host, guint16 port);

bool rule_parse(const char *text, Rule *rule, GError **error);
/* The one spelling that rule_parse() reads back as the same rule. */
char *rule_format(const Rule *rule);
bool rule_has_port(const Rule *rule, guint16 port);
/* The narrowest rule that allows this host and port. */
char *rule_suggest(const char *host, guint16 port);

/* The rules of a plan: its "allow" and "registries" lists. */
typedef GArray Rules;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rules, g_array_unref)
Rules *rules_from_plan(GVariant *plan, GError **error);

/* Whether the name may be looked up, which it may if any port of it is allowed. */
bool rules_know_name(const Rules *rules, const char *name);
bool rules_allow_name(const Rules *rules, const char *name, guint16 port);
/* For a connection straight to an address. own says that the address is one of this machine's. */
bool rules_allow_address(const Rules *rules, const Address *address, bool own, guint16 port);
/* For an address that an allowed name resolved to. */
bool rules_allow_answer(const Rules *rules, const char *name, const Address *address, bool own, guint16 port);
