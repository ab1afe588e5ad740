#include "nft/ruleset.h"

#include "common/network.h"

#include <nftables/libnftables.h>

#define TABLE_PATH DATA_FOLDER "/sandbox.nft"
#define TABLE_LIMIT 65536

typedef struct {
    Range range;
    guint16 port;
} Element;

static bool element_covers(const Element *a, const Element *b) {
    return a->port == b->port && a->range.bits <= b->range.bits && range_contains(&a->range, &b->range.base);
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

char *ruleset_build(const char *table, const Rules *rules, const Range *stand_ins) {
    g_autoptr(GArray) elements = g_array_new(false, false, sizeof(Element));
    for (unsigned i = 0; i < rules->len; i++) {
        const Rule *rule = &g_array_index(rules, Rule, i);
        Range range = rule->kind == RULE_RANGE ? rule->range : *stand_ins;
        elements_add(elements, (Element){range, rule->port ? rule->port : 80});
        elements_add(elements, (Element){range, rule->port ? rule->port : 443});
    }
    GString *commands = g_string_new(NULL);
    g_string_append_printf(commands,
                           "define own4 = " NETWORK_OWN_IPV4 "\ndefine own6 = " NETWORK_OWN_IPV6
                           "\ndefine relay_port = %d\n%s\n",
                           NETWORK_RELAY_PORT, table);
    for (unsigned i = 0; i < elements->len; i++) {
        const Element *element = &g_array_index(elements, Element, i);
        g_autofree char *range = range_format(&element->range);
        g_string_append_printf(commands, "add element inet sandbox allow%c { %s . %u }\n",
                               address_is_ipv4(&element->range.base) ? '4' : '6', range, element->port);
    }
    return g_string_free(commands, false);
}

bool ruleset_load(const Rules *rules, const Range *stand_ins, GError **error) {
    g_autoptr(GString) table = file_read(AT_FDCWD, TABLE_PATH, TABLE_LIMIT);
    if (!table)
        return error_errno(error, "cannot read " TABLE_PATH);
    g_autofree char *commands = ruleset_build(table->str, rules, stand_ins);
    /* It is never freed: closing its socket waits for the kernel, which can as well happen after the reply. */
    static struct nft_ctx *context;
    context = nft_ctx_new(NFT_CTX_DEFAULT);
    nft_ctx_buffer_output(context);
    nft_ctx_buffer_error(context);
    if (nft_run_cmd_from_buffer(context, commands) == 0)
        return true;
    const char *text = nft_ctx_get_error_buffer(context);
    return error_set(error, ERROR_FAILED, "%.*s", (int)strcspn(text, "\n"), text);
}
