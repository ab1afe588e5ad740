/* One egress rule: its spelling, and what it covers. */
#pragma once

#include "common/rules/address.h"
#include "common/rules/rule-kinds.h"

#define HOST_LIMIT 253
#define RULES_LIMIT 1024
#define RULE_TEXT_LIMIT 1024

typedef enum {
    RULE_HOST,
    RULE_SUBDOMAINS,
    RULE_RANGE,
    RULE_PATTERN, /* a name with stars in it */
} RuleKind;

typedef struct {
    RuleKind kind;
    char host[HOST_LIMIT + 1];
    Range range;
    guint16 port; /* 0 stands for 80 and 443 */
    bool any_port;
} Rule;

/* Lower case, ASCII and without a final dot; NULL if it is no host name. */
char *host_normalize(const char *name);
/* HOST, or HOST:PORT unless the port is 0, with brackets where IPv6 needs them. */
char *host_with_port(const char *host, guint16 port);
/* 1 to 65535. */
bool port_parse(const char *text, guint16 *port, GError **error);
/* [HOSTPORT:]PORT. host_port is 0 if it is left out. */
bool publication_parse(const char *text, guint16 *host_port, guint16 *port, GError **error);

bool rule_parse(const char *text, Rule *rule, GError **error);
/* A denial may also have stars anywhere in a name. Each stands for any text, dots included. */
bool denial_parse(const char *text, Rule *rule, GError **error);
/* The one spelling that rule_parse() reads back as the same rule. */
char *rule_format(const Rule *rule);
/* The narrowest rule that allows this host and port. */
char *rule_suggest(const char *host, guint16 port);

bool rule_has_port(const Rule *rule, guint16 port);
bool rule_has_name(const Rule *rule, const char *name);
