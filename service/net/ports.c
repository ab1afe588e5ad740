#include "service/net/ports.h"

#include "service/model/rules.h"
#include "service/model/store.h"
#include "service/net/activation.h"
#include "service/net/network.h"

static GVariant *row_find(GPtrArray *rows, guint64 port) {
    for (unsigned i = 0; i < rows->len; i++)
        if (dict_number(rows->pdata[i], "port") == port)
            return rows->pdata[i];
    return NULL;
}

/* A port is published once, and the command line's comes first in the rules. */
static GPtrArray *wishes_of(const Sandbox *sandbox) {
    g_autoptr(GPtrArray) rules = rules_own(sandbox);
    GPtrArray *bound = sandbox->record->ports;
    GPtrArray *wishes = dicts_new();
    guint16 host_port = 0;
    guint16 port = 0;
    for (unsigned i = 0; i < rules->len; i++)
        if (str_equal(dict_string(rules->pdata[i], "kind"), "publish") &&
            publication_parse(dict_string(rules->pdata[i], "rule"), &host_port, &port, NULL) && !row_find(wishes, port))
            dicts_add(wishes, dict_new("port", value_number(port), "host-port", value_number(host_port), "last",
                                       value_number(dict_number(row_find(bound, port), "host-port")), NULL));
    return wishes;
}

bool ports_any(const Sandbox *sandbox) {
    g_autoptr(GPtrArray) wishes = wishes_of(sandbox);
    return wishes->len > 0;
}

GVariant *ports_wanted(const Sandbox *sandbox) {
    g_autoptr(GPtrArray) wishes = wishes_of(sandbox);
    return dicts_pack(wishes);
}

void ports_record(Sandbox *sandbox, GVariant *report) {
    g_autoptr(GPtrArray) results = dict_children(report, "published");
    g_autoptr(GPtrArray) wishes = wishes_of(sandbox);
    g_autoptr(GPtrArray) bound = dicts_new();
    if (wishes->len == 0 && sandbox->record->ports->len == 0)
        return;
    for (unsigned i = 0; i < wishes->len; i++) {
        guint64 port = dict_number(wishes->pdata[i], "port");
        GVariant *result = row_find(results, port);
        dicts_add(bound, dict_new("port", value_number(port), "host-port",
                                  value_number((guint16)dict_number(result, "host-port")), "errno",
                                  value_number((guint8)dict_number(result, "error")), NULL));
    }
    list_take(&sandbox->record->ports, g_steal_pointer(&bound));
    store_save_soon(sandbox);
}

static char *refusal_explain(GVariant *wish, int failure) {
    const char *why = failure == EADDRINUSE ? "it is in use"
                      : failure == EACCES   ? "it is privileged"
                      : failure             ? strerror(failure)
                                            : "the gateway does not answer";
    unsigned port = (unsigned)dict_number(wish, "port");
    if (dict_number(wish, "host-port") == 0)
        return g_strdup_printf("cannot publish port %u: %s", port, why);
    return g_strdup_printf(
        "cannot publish on the host's port %u: %s; choose another, or publish plain %u to get a free one",
        (unsigned)dict_number(wish, "host-port"), why, port);
}

/* NULL if it is bound. */
static char *failure_explain(GVariant *wish, GVariant *bound) {
    return dict_number(bound, "host-port") != 0 ? NULL : refusal_explain(wish, (int)dict_number(bound, "errno"));
}

/* The errno that the gateway would get, or 0. */
static int host_port_probe(guint16 host_port) {
    g_autoptr(GString) lowest = file_read(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", 16);
    if (lowest && host_port < g_ascii_strtoull(lowest->str, NULL, 10))
        return EACCES;
    for (const char *const *text = STRV("127.0.0.1", "::1"); *text; text++) {
        Address address;
        SocketAddress at;
        address_parse(*text, &address);
        socklen_t size = address_to_socket(&address, host_port, &at);
        auto_fd int fd = socket(at.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
            bind(fd, &at.any, size) < 0 && errno == EADDRINUSE)
            return EADDRINUSE;
    }
    return 0;
}

bool ports_foresee(const Sandbox *sandbox, guint16 port, GError **error) {
    g_autoptr(GPtrArray) wishes = wishes_of(sandbox);
    GPtrArray *bound = sandbox->record->ports;
    GVariant *wish = row_find(wishes, port);
    guint16 host_port = (guint16)dict_number(wish, "host-port");
    if (host_port == 0 || !sandbox->network)
        return true;
    int failure = host_port_probe(host_port);
    /* The gateway may hold it already, and then it is free unless another port goes on using it. */
    for (unsigned i = 0; i < bound->len; i++)
        failure = dict_number(bound->pdata[i], "host-port") == host_port ? 0 : failure;
    for (unsigned i = 0; i < wishes->len; i++) {
        GVariant *other = wishes->pdata[i];
        if (other != wish && dict_number(other, dict_number(other, "host-port") ? "host-port" : "last") == host_port)
            failure = EADDRINUSE;
    }
    g_autofree char *why = failure ? refusal_explain(wish, failure) : NULL;
    if (why)
        return error_set(error, ERROR_CONFLICT, "%s", why);
    return true;
}

static bool ports_are_bound(const Sandbox *sandbox, guint16 port, GError **error) {
    g_autoptr(GPtrArray) wishes = sandbox->network ? wishes_of(sandbox) : dicts_new();
    GPtrArray *bound = sandbox->record->ports;
    for (unsigned i = 0; i < wishes->len; i++) {
        guint64 wished = dict_number(wishes->pdata[i], "port");
        g_autofree char *why = failure_explain(wishes->pdata[i], row_find(bound, wished));
        if (why && (port == 0 || port == wished))
            return error_set(error, ERROR_CONFLICT, "%s", why);
    }
    return true;
}

bool ports_verify(Sandbox *sandbox, guint16 port, GError **error) {
    if (ports_are_bound(sandbox, port, NULL))
        return true;
    if (!network_inform(sandbox, error))
        return false;
    return ports_are_bound(sandbox, port, error);
}

static int row_compare(const void *a, const void *b) {
    return (int)dict_number(*(GVariant *const *)a, "port") - (int)dict_number(*(GVariant *const *)b, "port");
}

GVariant *ports_describe(Sandbox *sandbox, bool listening) {
    g_autoptr(GPtrArray) servers = listening ? network_sockets(sandbox, NULL) : dicts_new();
    g_autoptr(GPtrArray) wishes = wishes_of(sandbox);
    GPtrArray *bound = sandbox->record->ports;
    g_autoptr(GPtrArray) rows = dicts_new();
    g_autoptr(GVariant) nothing = g_variant_ref_sink(dict_new(NULL));
    for (unsigned i = 0; i < wishes->len; i++) {
        guint64 port = dict_number(wishes->pdata[i], "port");
        GVariant *server = row_find(servers, port);
        guint64 host_port =
            sandbox->network ? dict_number(row_find(bound, port), "host-port") : activation_host_port(sandbox, port);
        g_autofree char *why = sandbox->network ? failure_explain(wishes->pdata[i], row_find(bound, port)) : NULL;
        dicts_add(rows, dict_with(server ? server : nothing, "port", value_number(port), "published", value_flag(true),
                                  "host-port", host_port ? value_number(host_port) : NULL, "listening",
                                  listening ? value_flag(server != NULL) : NULL, "problem", value_text(why), NULL));
    }
    for (unsigned i = 0; i < servers->len; i++)
        if (!row_find(rows, dict_number(servers->pdata[i], "port")))
            dicts_add(rows, dict_with(servers->pdata[i], "published", value_flag(false), "listening", value_flag(true),
                                      NULL));
    g_ptr_array_sort(rows, row_compare);
    return dicts_pack(rows);
}
