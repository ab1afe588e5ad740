#include "helpers/gateway/reach/time-to-live.h"

#include <resolv.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

/* A name that the host knows by itself is kept from the name server. */
static bool hosts_file_has(const char *name) {
    g_autoptr(FILE) file = fopen("/etc/hosts", "re");
    g_autofree char *line = NULL;
    for (size_t size = 0; file && getline(&line, &size, file) > 0;) {
        line[strcspn(line, "#")] = '\0';
        char *rest = line;
        for (const char *word; (word = strsep(&rest, " \t\r\n"));)
            if (g_ascii_strcasecmp(word, name) == 0)
                return true;
    }
    return false;
}

/* Whether the host asks that name server for every other name. Another source, such as LDAP, may have names that are
 * none of its business. systemd-resolved answers alike by either way, if it is the name server. */
static bool host_asks_only(res_state resolver) {
    const struct sockaddr_in *server = &resolver->nsaddr_list[0];
    bool local = server->sin_family == AF_INET && ntohl(server->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    g_autoptr(FILE) file = fopen("/etc/nsswitch.conf", "re");
    g_autofree char *line = NULL;
    for (size_t size = 0; file && getline(&line, &size, file) > 0;) {
        line[strcspn(line, "#")] = '\0';
        char *rest = g_strchug(line);
        if (!g_str_has_prefix(rest, "hosts:"))
            continue;
        rest += strlen("hosts:");
        for (const char *word; (word = strsep(&rest, " \t\r\n"));) {
            bool harmless = !*word || strpbrk(word, "[=]") || g_str_has_prefix(word, "mdns") ||
                            g_strv_contains(STRV("files", "dns", "myhostname", "mymachines"), word);
            if (!harmless && !(local && str_equal(word, "resolve")))
                return false;
        }
    }
    return true;
}

static void address_strike(GArray *addresses, const Address *address) {
    for (unsigned i = addresses->len; i-- > 0;)
        if (memcmp(&g_array_index(addresses, Address, i), address, sizeof *address) == 0)
            g_array_remove_index_fast(addresses, i);
}

/* Removes the addresses that the name server gives from unconfirmed. Returns the shortest time of any record in the
 * answer, aliases included. */
static guint32 addresses_confirm(res_state resolver, const char *name, ns_type type, GArray *unconfirmed) {
    g_autofree guint8 *response = g_malloc(NS_MAXMSG);
    int size = res_nsearch(resolver, name, ns_c_in, (int)type, response, NS_MAXMSG);
    guint32 shortest = G_MAXINT32;
    ns_msg message;
    if (size < 0 || ns_initparse(response, MIN(size, NS_MAXMSG), &message) < 0)
        return 0;
    for (int i = 0; i < ns_msg_count(message, ns_s_an); i++) {
        ns_rr record;
        Address address;
        /* RFC 2181 has a time with the top bit set count as 0. */
        if (ns_parserr(&message, ns_s_an, i, &record) < 0 || ns_rr_ttl(record) > G_MAXINT32)
            return 0;
        shortest = MIN(shortest, ns_rr_ttl(record));
        if (ns_rr_type(record) == ns_t_a && ns_rr_rdlen(record) == NS_INADDRSZ)
            address = address_from_ipv4(ns_rr_rdata(record));
        else if (ns_rr_type(record) == ns_t_aaaa && ns_rr_rdlen(record) == NS_IN6ADDRSZ)
            memcpy(address.bytes, ns_rr_rdata(record), NS_IN6ADDRSZ);
        else
            continue;
        address_strike(unconfirmed, &address);
    }
    return shortest;
}

static bool addresses_have_type(const GArray *addresses, ns_type type) {
    for (unsigned i = 0; i < addresses->len; i++)
        if (address_is_ipv4(&g_array_index(addresses, Address, i)) == (type == ns_t_a))
            return true;
    return false;
}

guint32 time_to_live_find(const char *name, const GArray *addresses) {
    static const ns_type types[] = {ns_t_a, ns_t_aaaa};
    struct __res_state resolver = {0};
    if (g_str_has_suffix(name, ".local") || hosts_file_has(name) || res_ninit(&resolver) < 0)
        return 0;
    g_autoptr(GArray) unconfirmed = g_array_copy((GArray *)addresses);
    guint32 shortest = host_asks_only(&resolver) ? G_MAXINT32 : 0;
    for (size_t i = 0; i < G_N_ELEMENTS(types) && shortest > 0; i++) {
        if (!addresses_have_type(addresses, types[i]))
            continue;
        guint32 seconds = addresses_confirm(&resolver, name, types[i], unconfirmed);
        shortest = MIN(shortest, seconds);
    }
    res_nclose(&resolver);
    return unconfirmed->len == 0 ? shortest : 0;
}
