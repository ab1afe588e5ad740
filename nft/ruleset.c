#include "nft/ruleset.h"

#include "common/fiber.h"
#include "common/network.h"

#include <ifaddrs.h>
#include <linux/netlink.h>
#include <net/if.h>
#include <nftables/libnftables.h>
#include <sched.h>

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

/* Work for a thread, which joins the namespace and ends there. */
typedef struct {
    int netns;
    const char *commands;
    NetnsFacts *facts;
    GError *error;
} Visit;

static bool visit_inspect(NetnsFacts *facts, GError **error) {
    auto_fd int probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    socklen_t size = sizeof facts->cookie;
    struct ifaddrs *interfaces = NULL;
    if (probe < 0 || getsockopt(probe, SOL_SOCKET, SO_NETNS_COOKIE, &facts->cookie, &size) < 0 ||
        getifaddrs(&interfaces) < 0)
        return error_errno(error, "cannot inspect it");
    bool isolated = true;
    /* Tunnel drivers put an interface of their own in every namespace, but it is down. */
    for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
        isolated = isolated && ((interface->ifa_flags & IFF_LOOPBACK) || !(interface->ifa_flags & IFF_UP));
        facts->ipv6 = facts->ipv6 || (interface->ifa_addr && interface->ifa_addr->sa_family == AF_INET6);
    }
    freeifaddrs(interfaces);
    return isolated || error_set(error, ERROR_FAILED, "it has an interface other than loopback");
}

static bool visit_load(const char *commands, GError **error) {
    /* libnftables has global state. */
    static GMutex library;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&library);
    /* libnftables ends the whole process if it can't open this kind of socket. */
    auto_fd int probe = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER);
    if (probe < 0)
        return error_errno(error, "the kernel has no nfnetlink");
    struct nft_ctx *context = nft_ctx_new(NFT_CTX_DEFAULT);
    nft_ctx_buffer_output(context);
    nft_ctx_buffer_error(context);
    bool loaded = nft_run_cmd_from_buffer(context, commands) == 0;
    if (!loaded) {
        const char *text = nft_ctx_get_error_buffer(context);
        error_format(error, ERROR_FAILED, "%.*s", (int)strcspn(text, "\n"), text);
    }
    nft_ctx_free(context);
    return loaded;
}

static void visit_run(void *data) {
    Visit *visit = data;
    if (setns(visit->netns, CLONE_NEWNET) < 0)
        error_format_errno(&visit->error, "cannot enter the sandbox's network namespace");
    else if (visit->commands)
        visit_load(visit->commands, &visit->error);
    else
        visit_inspect(visit->facts, &visit->error);
}

bool netns_inspect(int netns, NetnsFacts *facts, GError **error) {
    Visit visit = {.netns = netns, .facts = facts};
    *facts = (NetnsFacts){0};
    fiber_offload(visit_run, &visit);
    return !visit.error || error_move(error, &visit.error);
}

bool ruleset_load(int netns, const Rules *rules, const Range *stand_ins, GError **error) {
    g_autoptr(GString) table = file_read(AT_FDCWD, TABLE_PATH, TABLE_LIMIT);
    if (!table)
        return error_errno(error, "cannot read " TABLE_PATH);
    g_autofree char *commands = ruleset_build(table->str, rules, stand_ins);
    Visit visit = {.netns = netns, .commands = commands};
    fiber_offload(visit_run, &visit);
    return !visit.error || error_move(error, &visit.error);
}
