#include "service/net/hosts.h"

#include "common/protocol/layout.h"
#include "common/rules/resolve.h"
#include "common/rules/web-verdict.h"
#include "service/model/store.h"
#include "service/net/rules.h"

/* For each verdict, so that a flood of denials leaves room for what was allowed. */
#define HOSTS_LIMIT 256
#define OTHERS "(others)"
#define BYTES_LIMIT ((guint64)1 << 40)

typedef struct {
    GVariant *about;
    guint64 count;
    guint64 sent;
    guint64 received;
} Tally;

static void tally_free(void *data) {
    Tally *tally = data;
    g_variant_unref(tally->about);
    g_free(tally);
}

static int key_compare(const void *a, const void *b, void *unused) {
    return strcmp(a, b);
}

static char *key_of(GVariant *about) {
    return g_strdup_printf("%s %05u %s", dict_string(about, "host"), (unsigned)dict_number(about, "port"),
                           dict_string(about, "verdict"));
}

static GTree *tallies_of(Sandbox *sandbox) {
    if (sandbox->hosts)
        return sandbox->hosts;
    g_autoptr(GPtrArray) stored = dict_children(sandbox->record, "hosts");
    sandbox->hosts = g_tree_new_full(key_compare, NULL, g_free, tally_free);
    for (unsigned i = 0; i < stored->len; i++) {
        GVariant *about = stored->pdata[i];
        Tally tally = {g_variant_ref(about), dict_number(about, "count"), dict_number(about, "sent"),
                       dict_number(about, "received")};
        g_tree_insert(sandbox->hosts, key_of(about), g_memdup2(&tally, sizeof tally));
    }
    return sandbox->hosts;
}

static bool tallies_are_full(GTree *tallies, const char *verdict) {
    unsigned count = 0;
    for (GTreeNode *node = g_tree_node_first(tallies); node; node = g_tree_node_next(node))
        count += g_str_has_suffix(g_tree_node_key(node), verdict);
    return count >= HOSTS_LIMIT;
}

/* Sinks about. */
static Tally *tally_get(Sandbox *sandbox, GVariant *given) {
    GTree *tallies = tallies_of(sandbox);
    g_autoptr(GVariant) wanted = g_variant_ref_sink(given);
    g_autofree char *key = key_of(wanted);
    const char *verdict = dict_string(wanted, "verdict");
    g_autoptr(GVariant) about = g_tree_lookup(tallies, key) || !tallies_are_full(tallies, verdict)
                                    ? g_variant_ref(wanted)
                                    : g_variant_ref_sink(dict_new("host", value_text(OTHERS), "port", value_number(0),
                                                                  "verdict", value_text(verdict), NULL));
    g_autofree char *used = key_of(about);
    Tally *tally = g_tree_lookup(tallies, used);
    if (!tally) {
        tally = g_memdup2(&(Tally){g_variant_ref(about)}, sizeof(Tally));
        g_tree_insert(tallies, g_steal_pointer(&used), tally);
    } else if (dict_has(about, "reason")) {
        g_variant_unref(tally->about);
        tally->about = g_variant_ref(about);
    }
    store_save_soon(sandbox);
    return tally;
}

void hosts_count(Sandbox *sandbox, GVariant *event) {
    GVariant *about =
        dict_new("host", value_text(dict_string(event, "host")), "port", value_number(dict_number(event, "port")),
                 "verdict", value_text(dict_string(event, "verdict")), "reason",
                 value_text(dict_string(event, "reason")), "address", value_text(dict_string(event, "address")), NULL);
    tally_get(sandbox, about)->count++;
}

void hosts_count_bytes(Sandbox *sandbox, const char *host, guint16 port, guint64 sent, guint64 received) {
    Tally *tally = tally_get(
        sandbox, dict_new("host", value_text(host), "port", value_number(port), "verdict", value_text("allow"), NULL));
    tally->sent += MIN(sent, BYTES_LIMIT);
    tally->received += MIN(received, BYTES_LIMIT);
}

GVariant *hosts_describe(Sandbox *sandbox) {
    g_autoptr(GPtrArray) rows = dicts_new();
    for (GTreeNode *node = g_tree_node_first(tallies_of(sandbox)); node; node = g_tree_node_next(node)) {
        const Tally *tally = g_tree_node_value(node);
        dicts_add(rows, dict_with(tally->about, "count", value_number(tally->count), "sent", value_number(tally->sent),
                                  "received", value_number(tally->received), "bytes",
                                  value_number(tally->sent + tally->received), NULL));
    }
    return dicts_pack(rows);
}

static void suggestion_add(GPtrArray *suggestions, const char *kind, const char *rule, const char *state) {
    for (unsigned i = 0; i < suggestions->len; i++)
        if (str_equal(dict_string(suggestions->pdata[i], "rule"), rule))
            return;
    dicts_add(suggestions,
              dict_new("kind", value_text(kind), "rule", value_text(rule), "state", value_text(state), NULL));
}

static bool host_has_port(GPtrArray *rows, const char *host) {
    for (unsigned i = 0; i < rows->len; i++)
        if (str_equal(dict_string(rows->pdata[i], "host"), host) && dict_number(rows->pdata[i], "port") != 0)
            return true;
    return false;
}

/* A rule for the whole host would allow more than these did. */
static void web_rules_suggest(GPtrArray *suggestions, const Rules *rules, const char *host, guint16 port) {
    for (unsigned i = 0; i < rules->clauses->len; i++) {
        const Clause *clause = rules_at(rules, i);
        bool secret = clause->role == ROLE_SECRET;
        const char *alias = dict_string(clause->source, "alias");
        bool answer = clause->web.path && str_equal(dict_string(clause->source, "origin"), ORIGIN_APPROVAL);
        if (!clause->admin && !answer && clause_has_host(clause, host, port))
            suggestion_add(suggestions, secret ? "secret" : dict_string(clause->source, "kind"),
                           alias ? alias : dict_string(clause->source, secret ? "secret" : "rule"), "used");
    }
}

static void row_suggest(GPtrArray *suggestions, const Rules *rules, GVariant *row, const char *state) {
    const char *host = dict_string(row, "host");
    const char *reached = dict_string(row, "address");
    guint16 port = (guint16)dict_number(row, "port");
    Address address;
    g_autofree char *number = g_strdup_printf("%u", port);
    g_autofree char *rule = rule_suggest(host, port);
    const Clause *clause = verdict_for_name(rules, host, port).clause;
    const char *alias = clause ? dict_string(clause->source, "alias") : NULL;
    if (address_parse(host, &address) && address_classify(&address) == ADDRESS_LOOPBACK) {
        if (str_equal(state, "used"))
            suggestion_add(suggestions, "host-port", number, state);
        return;
    }
    if (rules_inspect(rules, host, port))
        web_rules_suggest(suggestions, rules, host, port);
    else
        suggestion_add(suggestions, "allow", alias ? alias : rule, state);
    if (!alias && reached && address_parse(reached, &address) &&
        (address_classify(&address) != ADDRESS_PUBLIC || address_is_own(&address) ||
         str_equal(dict_string(row, "reason"), "private"))) {
        g_autofree char *grant = rule_suggest(reached, port);
        suggestion_add(suggestions, "allow", grant, state);
    }
}

/* What a rule or a person refused on purpose is not suggested. */
GVariant *hosts_suggest(Sandbox *sandbox) {
    g_autoptr(GVariant) described = g_variant_ref_sink(hosts_describe(sandbox));
    g_autoptr(GPtrArray) rows = dicts_unpack(described);
    g_autoptr(GPtrArray) suggestions = dicts_new();
    g_autoptr(Rules) rules = rules_in_force(sandbox);
    for (const char *const *state = STRV("used", "blocked"); *state; state++) {
        for (unsigned i = 0; i < rows->len; i++) {
            GVariant *row = rows->pdata[i];
            const char *reason = dict_string(row, "reason");
            bool used = !str_equal(dict_string(row, "verdict"), "deny");
            bool lacked = !used && reason &&
                          g_strv_contains(STRV("unlisted", "private", "unanswered", "no-network"), reason) &&
                          (dict_number(row, "port") != 0 || !host_has_port(rows, dict_string(row, "host")));
            if ((str_equal(*state, "used") ? used : lacked) && !str_equal(dict_string(row, "host"), OTHERS))
                row_suggest(suggestions, rules, row, *state);
        }
    }
    return dicts_pack(suggestions);
}
