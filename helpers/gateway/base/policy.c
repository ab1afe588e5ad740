#include "helpers/gateway/base/policy.h"

#include "common/rules/standin.h"

Policy policy = {.names = -1};

static char *slot_key(const char *name, const char *alias) {
    return g_strjoin(" ", name, alias, NULL);
}

bool policy_stand_in(const char *name, const char *alias, Address *address) {
    g_autofree char *key = slot_key(name, alias);
    unsigned slot = GPOINTER_TO_UINT(g_hash_table_lookup(policy.slots, key));
    if (slot == 0) {
        slot = stand_ins_count(policy.names);
        if (slot == 0 || !stand_ins_write(policy.names, slot, name, alias))
            return false;
        g_hash_table_insert(policy.slots, g_steal_pointer(&key), GUINT_TO_POINTER(slot));
    }
    *address = stand_in_address(&policy.stand_ins, slot);
    return true;
}

static void file_take(Wire *message, const char *key, GString **text) {
    auto_fd int fd = *text ? -1 : wire_take_fd(message, key);
    if (fd >= 0)
        *text = fd_read_all(fd, WIRE_LIMIT);
}

static bool proxy_load(GVariant *proxy, GError **error) {
    policy.admins_proxy = dict_flag(proxy, "admin");
    if (!dict_has(proxy, "url"))
        return true;
    policy.proxy = proxy_parse(dict_string(proxy, "url"), dict_string(proxy, "bypass"), error);
    return policy.proxy != NULL;
}

static bool stand_ins_load(Wire *message, GError **error) {
    const char *range = dict_string(message->body, "stand-ins");
    policy.names = wire_take_fd(message, "names");
    if (policy.names < 0 || !range || !range_parse(range, &policy.stand_ins))
        return error_set(error, ERROR_INVALID, "it has no stand-ins");
    policy.slots = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (unsigned slot = stand_ins_count(policy.names); slot-- > 1;) {
        g_autofree char *alias = NULL;
        g_autofree char *name = stand_ins_read(policy.names, slot, &alias);
        if (name)
            g_hash_table_insert(policy.slots, slot_key(name, alias), GUINT_TO_POINTER(slot));
    }
    return true;
}

bool policy_load(Wire *message, GError **error) {
    g_autoptr(GVariant) proxy = dict_child(message->body, "proxy");
    /* Exiting brings the gateway of the daemon's own release. */
    if (dict_number(message->body, "rules-version") > RULES_VERSION)
        return error_set(error, ERROR_UNSUPPORTED, "it is for a newer gateway");
    g_clear_pointer(&policy.rules, rules_free);
    g_clear_pointer(&policy.proxy, proxy_free);
    policy.netns = dict_number(message->body, "netns");
    policy.owner = (uid_t)dict_number(message->body, "owner");
    g_free(policy.name);
    policy.name = g_strdup(dict_string(message->body, "name"));
    const char *hostname = dict_string(message->body, "hostname");
    g_free(policy.hostname);
    policy.hostname = hostname ? host_normalize(hostname) : NULL;
    file_take(message, "authority", &policy.authority);
    file_take(message, "anchors", &policy.anchors);
    policy.rules = rules_parse(message->body, error);
    if (!policy.rules)
        return false;
    if (!proxy_load(proxy, error))
        return false;
    /* The stand-ins last for the sandbox's life, so only the first policy brings them. */
    if (policy.slots)
        return true;
    return stand_ins_load(message, error);
}
