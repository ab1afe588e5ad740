#include "nft/ruleset.h"

#include "common/protocol/network.h"

#include <nftables/libnftables.h>

#define TABLE_PATH DATA_FOLDER "/sandbox.nft"
#define TABLE_LIMIT 65536
#define SETS                                                                                                           \
    STRV("allow4", "allow6", "allow_all4", "allow_all6", "deny4", "deny6", "deny_all4", "deny_all6", "host_ports")

/* Conntrack forgets a half-closed connection after a minute or two, and its redirection with it. This gives it the five
 * days of an open one. */
static const char half_closed_timeouts[] =
    "add ct timeout inet sandbox half_closed { protocol tcp; policy = { fin_wait: 432000, close_wait: 432000 }; }\n"
    "insert rule inet sandbox steer meta l4proto tcp ct timeout set half_closed\n";

typedef struct {
    bool denies;
    Range range;
    guint16 port; /* 0 for all */
} Element;

static bool element_covers(const Element *a, const Element *b) {
    return a->denies == b->denies && a->port == b->port && a->range.bits <= b->range.bits &&
           range_contains(&a->range, &b->range.base);
}

/* An interval set refuses elements that overlap, and two ranges either nest or are apart. */
static void elements_add(GArray *elements, Element added) {
    for (unsigned i = elements->len; i-- > 0;) {
        if (element_covers(&g_array_index(elements, Element, i), &added))
            return;
        if (element_covers(&added, &g_array_index(elements, Element, i)))
            g_array_remove_index(elements, i);
    }
    g_array_append_val(elements, added);
}

static GArray *elements_build(const Rules *rules, const Range *stand_ins) {
    GArray *elements = g_array_new(false, false, sizeof(Element));
    Range everything;
    for (const char *const *all = STRV("0.0.0.0/0", "::/0"); rules->mode >= MODE_ASK && *all; all++)
        if (range_parse(*all, &everything))
            elements_add(elements, (Element){false, everything, 0});
    for (unsigned i = 0; rules->mode != MODE_NONE && i < rules->clauses->len; i++) {
        const Clause *clause = rules_at(rules, i);
        const Rule *rule = &clause->rule;
        bool denies = clause_acts_as(clause, ROLE_DENY);
        /* Which name a stand-in has, only the gateway knows. */
        if (denies ? rule->kind != RULE_RANGE : !clause_acts_as(clause, ROLE_ALLOW))
            continue;
        Range range = rule->kind == RULE_RANGE ? rule->range : *stand_ins;
        elements_add(elements, (Element){denies, range, rule->any_port || rule->port ? rule->port : 80});
        elements_add(elements, (Element){denies, range, rule->any_port || rule->port ? rule->port : 443});
    }
    return elements;
}

char *ruleset_build(const char *table, const Rules *rules, const Range *stand_ins) {
    g_autoptr(GArray) elements = elements_build(rules, stand_ins);
    g_autofree char *names = range_format(stand_ins);
    GString *commands = g_string_new(NULL);
    g_string_append_printf(commands,
                           "define own4 = " NETWORK_OWN_IPV4 "\ndefine own6 = " NETWORK_OWN_IPV6
                           "\ndefine relay_port = %d\ndefine stand_ins = %s\n%s\n",
                           NETWORK_RELAY_PORT, names, table);
    for (const char *const *set = SETS; *set; set++)
        g_string_append_printf(commands, "flush set inet sandbox %s\n", *set);
    for (unsigned i = 0; i < elements->len; i++) {
        const Element *element = &g_array_index(elements, Element, i);
        g_autofree char *range = range_format(&element->range);
        g_string_append_printf(commands, "add element inet sandbox %s%s%c { %s", element->denies ? "deny" : "allow",
                               element->port ? "" : "_all", address_is_ipv4(&element->range.base) ? '4' : '6', range);
        if (element->port)
            g_string_append_printf(commands, " . %u", element->port);
        g_string_append(commands, " }\n");
    }
    for (unsigned i = 0; i < rules->clauses->len; i++)
        if (rules_at(rules, i)->role == ROLE_HOST_PORT)
            g_string_append_printf(commands, "add element inet sandbox host_ports { %u }\n",
                                   rules_at(rules, i)->rule.port);
    return g_string_free(commands, false);
}

/* Returns what nft printed. */
static const char *commands_run(const char *commands, GError **error) {
    /* It is never freed: closing its socket waits for the kernel, which can as well happen after the reply. */
    static struct nft_ctx *context;
    context = nft_ctx_new(NFT_CTX_DEFAULT);
    nft_ctx_buffer_output(context);
    nft_ctx_buffer_error(context);
    if (nft_run_cmd_from_buffer(context, commands) == 0)
        return nft_ctx_get_output_buffer(context);
    const char *text = nft_ctx_get_error_buffer(context);
    error_format(error, ERROR_FAILED, "%.*s", (int)strcspn(text, "\n"), text);
    return NULL;
}

bool ruleset_load(const Rules *rules, const Range *stand_ins, GError **error) {
    g_autoptr(GString) table = file_read(AT_FDCWD, TABLE_PATH, TABLE_LIMIT);
    if (!table)
        return error_errno(error, "cannot read " TABLE_PATH);
    g_autofree char *commands = ruleset_build(table->str, rules, stand_ins);
    g_autofree char *with_timeouts = g_strconcat(commands, half_closed_timeouts, NULL);
    if (commands_run(with_timeouts, NULL))
        return true;
    /* They restrict nothing, and need CONFIG_NF_CONNTRACK_TIMEOUT. Without them, the gateway's probes keep a connection
     * known for as long as its client reads. */
    return commands_run(commands, error) != NULL;
}

bool ruleset_take_count(guint64 *packets, GError **error) {
    const char *listing = commands_run("reset counter inet sandbox rejected", error);
    const char *count = listing ? strstr(listing, "packets ") : NULL;
    *packets = count ? g_ascii_strtoull(count + strlen("packets "), NULL, 10) : 0;
    return listing != NULL;
}
