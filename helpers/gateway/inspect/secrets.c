#include "helpers/gateway/inspect/secrets.h"

#include "helpers/gateway/base/daemon.h"
#include "helpers/gateway/base/policy.h"

/* A password manager may be asking for its password. */
#define PATIENCE (90 * SECONDS)
#define VALUES_KEPT 4

static GHashTable *secrets;

static void value_wipe(void *value) {
    explicit_bzero(value, strlen(value));
    g_free(value);
}

static Secret *secret_of(const Clause *clause) {
    const char *name = dict_string(clause->source, "secret");
    Secret *secret = g_hash_table_lookup(secrets, name);
    if (!secret) {
        secret = g_memdup2(&(Secret){g_strdup(name), NULL, g_ptr_array_new_with_free_func(value_wipe)}, sizeof(Secret));
        g_hash_table_insert(secrets, secret->name, secret);
    }
    return secret;
}

GPtrArray *secrets_for(const char *host, guint16 port) {
    GPtrArray *found = g_ptr_array_new();
    for (unsigned i = 0; i < policy.rules->clauses->len; i++) {
        const Clause *clause = rules_at(policy.rules, i);
        if (clause->role == ROLE_SECRET && clause_has_host(clause, host, port) &&
            !g_ptr_array_find(found, secret_of(clause), NULL))
            g_ptr_array_add(found, secret_of(clause));
    }
    return found;
}

bool secret_fetch(Secret *secret) {
    g_autoptr(FiberLock) held = fiber_lock(&secret->fetching);
    if (secret->values->len > 0 && !secret->doubted && g_get_real_time() < secret->expires)
        return true;
    unsigned changes = policy.changes;
    g_autoptr(Wire) reply =
        daemon_call("secret",
                    dict_new("name", value_text(secret->name), "doubted", value_flag(secret->doubted), "revision",
                             value_number(secret->revision), NULL),
                    deadline_in(PATIENCE));
    auto_fd int file = reply ? wire_take_fd(reply, "value") : -1;
    off_t size = file < 0 ? 0 : lseek(file, 0, SEEK_END);
    char *value = g_malloc0((size_t)MAX(size, 0) + 1);
    if (size <= 0 || pread(file, value, (size_t)size, 0) != size) {
        value_wipe(value);
        return false;
    }
    unsigned known = 0;
    if (g_ptr_array_find_with_equal_func(secret->values, value, g_str_equal, &known))
        g_ptr_array_remove_index(secret->values, known);
    g_ptr_array_insert(secret->values, 0, value);
    g_ptr_array_set_size(secret->values, (int)MIN(secret->values->len, VALUES_KEPT));
    secret->expires = changes == policy.changes ? (gint64)dict_number(reply->body, "expires") : 0;
    secret->doubted = false;
    return true;
}

void secret_doubt(Secret *secret) {
    secret->doubted = true;
}

void secrets_recheck(void) {
    g_autoptr(GHashTable) kept = g_hash_table_new(NULL, NULL);
    secrets = secrets ? secrets : g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < policy.rules->clauses->len; i++) {
        const Clause *clause = rules_at(policy.rules, i);
        Secret *secret = clause->role == ROLE_SECRET ? secret_of(clause) : NULL;
        if (!secret)
            continue;
        g_hash_table_add(kept, secret);
        g_free(secret->placeholder);
        secret->placeholder = g_strdup(dict_string(clause->source, "placeholder"));
        secret->expires = secret->revision == dict_number(clause->source, "revision") ? secret->expires : 0;
        secret->revision = dict_number(clause->source, "revision");
    }
    g_autoptr(GList) all = g_hash_table_get_values(secrets);
    for (GList *link = all; link; link = link->next)
        if (!g_hash_table_contains(kept, link->data))
            g_ptr_array_set_size(((Secret *)link->data)->values, 0);
}
