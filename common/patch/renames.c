#include "common/patch/renames.h"

#include "common/patch/digest.h"

/* The file that a change adds or deletes; NULL if it does something else. */
static const Node *candidate_of(const Change *change, bool adding) {
    const Node *node = adding ? &change->new : &change->old;
    const Node *other = adding ? &change->old : &change->new;
    if (change->risk || change->withheld || !S_ISREG(node->mode) || other->mode != 0 || node_size(node) == 0)
        return NULL;
    return node;
}

static GHashTable *sizes_collect(GPtrArray *changes, bool adding) {
    GHashTable *sizes = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < changes->len; i++) {
        const Node *node = candidate_of(changes->pdata[i], adding);
        if (node)
            g_hash_table_add(sizes, GSIZE_TO_POINTER(node_size(node)));
    }
    return sizes;
}

static char *rename_key(const Node *node) {
    g_autofree char *digest = node->large ? g_strdup(contents_digest(node->large))
                                          : g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, node->data);
    return g_strdup_printf("%o %s", node->mode, digest);
}

GHashTable *renames_find(GPtrArray *changes) {
    g_autoptr(GHashTable) gone = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_queue_free);
    GHashTable *partners = g_hash_table_new(NULL, NULL);
    for (int adding = 0; adding < 2; adding++) {
        /* A file is read only if the other side has one of its size. */
        g_autoptr(GHashTable) sizes = sizes_collect(changes, !adding);
        for (unsigned i = 0; i < changes->len; i++) {
            Change *change = changes->pdata[i];
            const Node *node = candidate_of(change, adding);
            if (!node || !g_hash_table_contains(sizes, GSIZE_TO_POINTER(node_size(node))))
                continue;
            g_autofree char *key = rename_key(node);
            if (!g_hash_table_contains(gone, key))
                g_hash_table_insert(gone, g_strdup(key), g_queue_new());
            GQueue *same = g_hash_table_lookup(gone, key);
            Change *source = adding ? g_queue_pop_head(same) : NULL;
            if (!adding)
                g_queue_push_tail(same, change);
            if (source) {
                g_hash_table_insert(partners, source, change);
                g_hash_table_insert(partners, change, source);
            }
        }
    }
    return partners;
}
