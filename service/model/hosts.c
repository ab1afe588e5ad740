#include "service/model/hosts.h"

#include "service/model/store.h"

/* For each verdict, so that a flood of denials leaves room for what was allowed. */
#define HOSTS_LIMIT 256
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
    GPtrArray *stored = sandbox->record->hosts;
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
    g_autoptr(GVariant) about =
        g_tree_lookup(tallies, key) || !tallies_are_full(tallies, verdict)
            ? g_variant_ref(wanted)
            : g_variant_ref_sink(dict_new("host", value_text(OTHER_HOSTS), "port", value_number(0), "verdict",
                                          value_text(verdict), NULL));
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
