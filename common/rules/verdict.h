/* The one place that decides where a sandbox may connect. The gateway enforces its verdicts, the nftables sets are
 * built from the same rules, and `policy check` explains them. */
#pragma once

#include "common/base/dict.h"
#include "common/rules/web-rule.h"

/* Raise this when a gateway that ignored a new key would allow too much. One that is older restarts. */
#define RULES_VERSION 3
/* Without secrets, ssh keys, registries and rules for requests, so that an upgrade leaves such a gateway running. */
#define RULES_VERSION_PLAIN 1

/* From the tightest to the widest. */
typedef enum {
    MODE_NONE,
    MODE_ALLOWLIST,
    MODE_ASK,
    MODE_OPEN,
} Mode;
#define MODE_NAMES STRV("none", "allowlist", "ask", "open")
bool mode_parse(const char *text, Mode *mode, GError **error);
/* The "network" of a plan. */
Mode mode_of(GVariant *plan);

typedef enum {
    ROLE_ALLOW,
    ROLE_DENY,
    ROLE_CEILING,
    ROLE_HOST_PORT,
    ROLE_ASK,
    ROLE_PUSH,
    ROLE_SECRET, /* one host of the secret that the source names */
} Role;
#define ROLE_NAMES STRV("allow", "deny", "allow-only", "host-port", "ask", "allow-push", "secret-host")

typedef struct {
    Role role;
    Rule rule;
    WebRule web;
    bool admin;
    bool registry;    /* the user's own package registry, which may be on a private network */
    bool read_only;   /* it comes from an @registry */
    gint64 until;     /* wall clock; 0 for good */
    GVariant *source; /* the dictionary that it came from */
} Clause;

typedef struct {
    Mode mode;
    bool has_ceiling;
    GArray *clauses;
    GPtrArray *sources;
} Rules;

/* network has "network", "ceiling" and "rules". Each rule has "kind" and "rule", and may have "admin", "registry",
 * "alias" and "until". */
Rules *rules_parse(GVariant *network, GError **error);
void rules_free(Rules *rules);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rules, rules_free)
const Clause *rules_at(const Rules *rules, unsigned index);
/* One rule's dictionary, which must outlive the clause. */
bool clause_parse(GVariant *source, Clause *clause, GError **error);
void clause_clear(Clause *clause);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Clause, clause_clear)
/* For a connection, a rule that lets any request through allows the host, and one that denies a request is nothing. */
bool clause_acts_as(const Clause *clause, Role role);
/* Whether it is in force, and about that name or address and port. */
bool clause_has_host(const Clause *clause, const char *name, guint16 port);

typedef enum {
    OUTCOME_DENY,
    OUTCOME_ASK,
    OUTCOME_ALLOW,
} Outcome;
#define OUTCOME_NAMES STRV("deny", "ask", "allow")

typedef struct {
    Outcome outcome;
    const char *reason;   /* for a denial: no-network, unlisted, private, fake-ip, denied or policy */
    const Clause *clause; /* the one that decided, if any did */
} Verdict;

/* Port 0 asks whether the name may be looked up, which it may if any port of it could be reached. */
Verdict verdict_for_name(const Rules *rules, const char *name, guint16 port);
/* For a name, or an address in text. */
Verdict verdict_for_host(const Rules *rules, const char *host, guint16 port);
/* For an address that a permitted name resolved to. own says that it is one of this machine's. */
Verdict verdict_for_answer(const Rules *rules, const char *name, const Address *address, bool own, guint16 port);
/* The same for an address that a VPN has made up for the name: see fake-ip.h. */
Verdict verdict_for_fake_answer(const Rules *rules, const char *name, const Address *address, guint16 port);
/* For a connection straight to an address. Loopback stands for a port of the host. */
Verdict verdict_for_address(const Rules *rules, const Address *address, bool own, guint16 port);
/* Only what the administrator says of a name or an address, for the proxy that a user chose. */
bool policy_admits(const Rules *rules, const char *name, const Address *address, guint16 port);
/* What a reason means, for a person. */
const char *reason_explain(const char *reason);
