#include "common/rules/verdict.h"

#include "common/base/text.h"

static int word_index(const char *const *words, const char *word) {
    for (int i = 0; words[i]; i++)
        if (str_equal(words[i], word))
            return i;
    return -1;
}

bool mode_parse(const char *text, Mode *mode, GError **error) {
    g_autofree char *shown = text_quote(text);
    int index = word_index(MODE_NAMES, text);
    if (index < 0)
        return error_set(error, ERROR_INVALID, "%s is not a network mode: write none, allowlist, ask or open", shown);
    *mode = (Mode)index;
    return true;
}

Mode mode_of(GVariant *plan) {
    Mode mode = MODE_NONE;
    mode_parse(dict_has(plan, "network") ? dict_string(plan, "network") : "allowlist", &mode, NULL);
    return mode;
}

void rules_free(Rules *rules) {
    g_array_unref(rules->clauses);
    g_ptr_array_unref(rules->sources);
    g_free(rules);
}

void clause_clear(Clause *clause) {
    web_rule_clear(&clause->web);
}

bool clause_parse(GVariant *source, Clause *clause, GError **error) {
    int role = word_index(ROLE_NAMES, dict_string(source, "kind"));
    if (role < 0 || !dict_string(source, "rule"))
        return error_set(error, ERROR_UNSUPPORTED, "a rule is of a kind that this release doesn't know");
    *clause = (Clause){.role = (Role)role,
                       .admin = dict_flag(source, "admin"),
                       .registry = dict_flag(source, "registry"),
                       .read_only = role == ROLE_ALLOW && dict_has(source, "alias"),
                       .until = (gint64)dict_number(source, "until"),
                       .source = source};
    const char *text = dict_string(source, "rule");
    if (role == ROLE_PUSH)
        return push_rule_parse(text, &clause->rule, &clause->web, error);
    bool web = role == ROLE_ASK || (role <= ROLE_DENY && web_rule_is_meant(text));
    if (web)
        return web_rule_parse(text, &clause->rule, &clause->web, error);
    if (!(role == ROLE_DENY ? denial_parse : rule_parse)(text, &clause->rule, error))
        return false;
    clause->rule.any_port = clause->rule.any_port || (role == ROLE_DENY && clause->rule.port == 0);
    return true;
}

Rules *rules_parse(GVariant *network, GError **error) {
    g_autoptr(Rules) rules = g_new(Rules, 1);
    *rules = (Rules){mode_of(network), dict_flag(network, "ceiling"), g_array_new(false, false, sizeof(Clause)),
                     dict_children(network, "rules")};
    g_array_set_clear_func(rules->clauses, (GDestroyNotify)clause_clear);
    for (unsigned i = 0; i < rules->sources->len; i++) {
        Clause clause;
        if (!clause_parse(rules->sources->pdata[i], &clause, error))
            return NULL;
        g_array_append_val(rules->clauses, clause);
    }
    return g_steal_pointer(&rules);
}

const Clause *rules_at(const Rules *rules, unsigned index) {
    return &g_array_index(rules->clauses, Clause, index);
}

/* Either a name or an address. */
typedef struct {
    const char *name;
    Address address;
    bool own;
    guint16 port;
} Target;

static Target target_at(const Address *address, bool own, guint16 port) {
    return (Target){.address = address_unwrap(address), .own = own, .port = port};
}

/* A special address needs a rule that names it: 0.0.0.0/0 opens no private network, and a range that happens to
 * include this machine doesn't open this machine. */
static bool range_grants(const Range *range, const Target *target) {
    AddressClass class = address_classify(&target->address);
    return (range->bits == 128 || class == ADDRESS_LOOPBACK || !target->own) &&
           (class == ADDRESS_PUBLIC || class == range_classify(range));
}

static bool clause_covers(const Clause *clause, const Target *target) {
    const Rule *rule = &clause->rule;
    bool port = target->port == 0 ? clause->role != ROLE_DENY || rule->any_port : rule_has_port(rule, target->port);
    if (!port || (clause->until != 0 && clause->until <= g_get_real_time()))
        return false;
    if (target->name)
        return rule_has_name(rule, target->name);
    /* Every loopback address is the same machine. */
    if (rule->kind == RULE_RANGE && clause->role == ROLE_DENY && range_classify(&rule->range) == ADDRESS_LOOPBACK)
        return address_classify(&target->address) == ADDRESS_LOOPBACK;
    return rule->kind == RULE_RANGE && range_contains(&rule->range, &target->address) &&
           (clause->role == ROLE_DENY || range_grants(&rule->range, target));
}

bool clause_has_host(const Clause *clause, const char *name, guint16 port) {
    Address address;
    bool numeric = clause->rule.kind == RULE_RANGE && address_parse(name, &address);
    Target target = numeric ? target_at(&address, false, port) : (Target){.name = name, .port = port};
    return clause_covers(clause, &target);
}

bool clause_acts_as(const Clause *clause, Role role) {
    return clause->role >= ROLE_ASK ? role == ROLE_ALLOW
                                    : role == clause->role && !(role == ROLE_DENY && clause->web.path);
}

/* The administrator's and a registry's count for more than the others. */
static const Clause *clause_find(const Rules *rules, Role role, const Target *target) {
    const Clause *found = NULL;
    for (unsigned i = 0; i < rules->clauses->len; i++) {
        const Clause *clause = rules_at(rules, i);
        if (!clause_acts_as(clause, role) || !clause_covers(clause, target))
            continue;
        if (clause->admin || clause->registry)
            return clause;
        found = found ? found : clause;
    }
    return found;
}

static Verdict verdict_deny(const char *reason, const Clause *clause) {
    return (Verdict){OUTCOME_DENY, reason, clause};
}

/* Allows whatever no denial covers and, if asked to look at that, the ceiling admits. */
static Verdict verdict_unless_barred(const Rules *rules, const Target *target, bool ceiling) {
    const Clause *denial = clause_find(rules, ROLE_DENY, target);
    if (denial && denial->admin)
        return verdict_deny("policy", denial);
    if (ceiling && rules->has_ceiling && !clause_find(rules, ROLE_CEILING, target))
        return verdict_deny("policy", NULL);
    return denial ? verdict_deny("denied", denial) : (Verdict){OUTCOME_ALLOW};
}

static Verdict verdict_for(const Rules *rules, const Target *target) {
    Verdict verdict = verdict_unless_barred(rules, target, true);
    if (verdict.outcome == OUTCOME_DENY)
        return verdict;
    if (rules->mode == MODE_NONE)
        return verdict_deny("no-network", NULL);
    if ((verdict.clause = clause_find(rules, ROLE_ALLOW, target)))
        return verdict;
    if (!target->name && (target->own || address_classify(&target->address) != ADDRESS_PUBLIC))
        return verdict_deny(rules->mode == MODE_ALLOWLIST ? "unlisted" : "private", NULL);
    return rules->mode == MODE_OPEN  ? verdict
           : rules->mode == MODE_ASK ? (Verdict){OUTCOME_ASK}
                                     : verdict_deny("unlisted", NULL);
}

Verdict verdict_for_name(const Rules *rules, const char *name, guint16 port) {
    return verdict_for(rules, &(Target){.name = name, .port = port});
}

Verdict verdict_for_answer(const Rules *rules, const char *name, const Address *address, bool own, guint16 port) {
    Target target = target_at(address, own, port);
    AddressClass class = address_classify(&target.address);
    Verdict verdict = verdict_unless_barred(rules, &target, false);
    if (verdict.outcome == OUTCOME_DENY || (!own && class == ADDRESS_PUBLIC))
        return verdict;
    verdict.clause = clause_find(rules, ROLE_ALLOW, &(Target){.name = name, .port = port});
    if (!own && class == ADDRESS_PRIVATE && verdict.clause && verdict.clause->registry)
        return verdict;
    verdict.clause = clause_find(rules, ROLE_ALLOW, &target);
    return verdict.clause ? verdict : verdict_deny("private", NULL);
}

Verdict verdict_for_fake_answer(const Rules *rules, const char *name, const Address *address, guint16 port) {
    Verdict verdict = verdict_for_answer(rules, name, address, false, port);
    if (!str_equal(verdict.reason, "private"))
        return verdict;
    /* In open mode the sandbox chooses the name, and could choose one that the VPN resolves to this machine. */
    const Clause *clause = clause_find(rules, ROLE_ALLOW, &(Target){.name = name, .port = port});
    if (!clause && rules->mode == MODE_OPEN)
        return verdict_deny("fake-ip", NULL);
    return (Verdict){OUTCOME_ALLOW, NULL, clause};
}

Verdict verdict_for_address(const Rules *rules, const Address *address, bool own, guint16 port) {
    Target target = target_at(address, own, port);
    if (address_classify(&target.address) != ADDRESS_LOOPBACK)
        return verdict_for(rules, &target);
    address_parse("127.0.0.1", &target.address);
    Verdict verdict = verdict_unless_barred(rules, &target, true);
    if (verdict.outcome == OUTCOME_DENY)
        return verdict;
    verdict.clause = clause_find(rules, ROLE_HOST_PORT, &target);
    return verdict.clause ? verdict : verdict_deny("unlisted", NULL);
}

Verdict verdict_for_host(const Rules *rules, const char *host, guint16 port) {
    Address address;
    return address_parse(host, &address) ? verdict_for_address(rules, &address, false, port)
                                         : verdict_for_name(rules, host, port);
}

bool policy_admits(const Rules *rules, const char *name, const Address *address, guint16 port) {
    Target target = target_at(address, false, port);
    return !str_equal(verdict_unless_barred(rules, &target, !name).reason, "policy") &&
           (!name ||
            !str_equal(verdict_unless_barred(rules, &(Target){.name = name, .port = port}, true).reason, "policy"));
}

const char *reason_explain(const char *reason) {
    static const char *const explanations[][2] = {
        {"unlisted", "no rule allows it"},
        {"private", "it leads to this machine or a private network, which needs a rule for that address"},
        {"denied", "a rule of the sandbox denies it"},
        {"policy", "the administrator's policy forbids it"},
        {"no-network", "the sandbox's network is set to none"},
        {"rejected", "the owner rejected it"},
        {"unanswered", "nobody answered the request in two minutes"},
        {"too-many-requests", "too many connections are waiting for an answer"},
        {"withdrawn", "the rules changed, or one expired, while it was open"},
        {"other-user", "a published port serves only its owner's processes"},
        {"protocol", "only TCP can leave a sandbox"},
        {"name-mismatch", "the connection asked for no host, or for another than the one that it dialled"},
        {"too-many-names", "the sandbox has looked up too many names; stop it and start it again"},
        {"stand-in", "the address is in the range that stands for names in a sandbox; use the host's name, or ask the "
                     "administrator for another StandInRange="},
        {"short-name",
         "the short name has got rules for requests since it was looked up; allow that name, and try again"},
        {"record-type", "only lookups of addresses and of SRV, TXT, MX, NS and SOA records are answered"},
        {"fake-ip", "this machine's VPN hides whether the name leads to a private network, so it needs a rule even in "
                    "open mode; the rule 198.18.0.0/15:* covers every such name"},
        {"unlisted-request", "the host has rules for methods and paths, and none allows this request"},
        {"read-only", "a registry is only for reading, and this request may write"},
        {"npm-login", "it may want your login, which stays outside. To lend that, run `sandboxctl secret set npm`, and "
                      "add --secret npm"},
        {"pypi-login",
         "it may want your login, which stays outside. To lend that, run `sandboxctl secret set pypi`, and "
         "add --secret pypi"},
        {"login", "it may want your login, which stays outside. To lend that, run `sandboxctl secret set NAME --host "
                  "HOST`, and add --secret NAME"},
        {"foreign-credential", "the host has a secret, and the request carries some other credential"},
        {"cleartext", "a secret is sent only over TLS"},
        {"malformed", "the request is malformed, or servers could read it in more than one way"},
        {"ambiguous-path", "the path is too long, or servers could read it in more than one way"},
        {"certificate", "it is allowed, but has no certificate that this machine trusts for its name; for a registry, "
                        "an --allow of its host leaves that check to the program"},
        {"untrusted",
         "the program does not trust the sandbox's certificate authority; start it again, from a new shell"},
        {"secret", "it is allowed, but its secret could not be read; `sandboxctl log` says why"},
        {"response", "it is allowed, but its response could not be read"},
        {"unresolved", "it is allowed, but this machine cannot look it up"},
        {"too-many-connections", "the sandbox has too many connections to it that are still open"},
        {"unreachable", "it is allowed, but it does not answer"},
        {"proxy", "it is allowed, but the proxy did not connect to it; `sandboxctl log` says why"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(explanations); i++)
        if (str_equal(reason, explanations[i][0]))
            return explanations[i][1];
    return NULL;
}
