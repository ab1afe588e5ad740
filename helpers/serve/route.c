#include "helpers/serve/route.h"

#include "common/base/text.h"
#include "helpers/serve/api.h"
#include "helpers/serve/code.h"
#include "helpers/serve/entries.h"
#include "helpers/serve/key.h"
#include "helpers/serve/processes.h"
#include "helpers/serve/proxy.h"
#include "helpers/serve/transfer.h"
#include "helpers/serve/watchers.h"

#define OWN_HOSTS STRV("localhost", "127.0.0.1", "::1")
#define CODE_PORT "49999"

/* The ID in PORT-ID.localhost; NULL for any other host. */
static char *host_parse(const char *host, guint16 *port) {
    g_auto(GStrv) labels = g_strsplit(host, ".", 2);
    if (!labels[0] || !str_equal(labels[1], "localhost"))
        return NULL;
    g_auto(GStrv) parts = g_strsplit(labels[0], "-", 2);
    guint64 number = 0;
    if (!parts[0] || !parts[1] || !text_to_number(parts[0], G_MAXUINT16, &number) || !text_is_name(parts[1]))
        return NULL;
    *port = (guint16)number;
    return g_strdup(parts[1]);
}

static bool token_is_given(const Exchange *exchange, const char *kind, const char *id) {
    g_autofree char *token = token_derive(kind, id);
    const char *header = str_equal(kind, TOKEN_ACCESS) ? "X-Access-Token" : "E2B-Traffic-Access-Token";
    return token_equal(exchange_header(exchange, header), token);
}

static Box *box_open(const char *id, GError **error) {
    g_autoptr(Box) box = box_get(id);
    g_autoptr(FiberLock) held = fiber_lock(&box->lock);
    return box_find(box, error) && box_wake(box, error) ? box_ref(box) : NULL;
}

/* The user's own pages and the sandbox's may use its ports. Those of the web and of other sandboxes may not. */
static bool origin_may_visit(const char *origin, const char *id) {
    g_autofree char *host = NULL;
    if (!g_uri_split_network(origin, G_URI_FLAGS_NONE, NULL, &host, NULL, NULL))
        return false;
    guint16 port = 0;
    g_autofree char *other = host_parse(host, &port);
    return g_strv_contains(OWN_HOSTS, host) || str_equal(other, id);
}

static bool port_serve(Exchange *exchange, const char *id, guint16 port, GError **error) {
    const char *origin = exchange_header(exchange, "Origin");
    if (origin && !origin_may_visit(origin, id))
        return failure_set(error, 403, "only pages from localhost, and the sandbox's own, can use its ports");
    g_autoptr(Box) box = box_get(id);
    g_autoptr(FiberLock) held = fiber_lock(&box->lock);
    if (!box_find(box, error))
        return false;
    if (label_is(box->sandbox, LABEL_PRIVATE, "yes") && !token_is_given(exchange, TOKEN_TRAFFIC, id))
        return failure_set(error, 403, "the sandbox's ports need the header E2B-Traffic-Access-Token");
    if (!box_wake(box, error))
        return false;
    fiber_unlock(g_steal_pointer(&held));
    return proxy_serve(exchange, box, port, error);
}

static const Method *method_find(const char *path) {
    for (const Method *const *table = (const Method *[]){process_methods, entry_methods, watcher_methods, NULL}; *table;
         table++)
        for (const Method *method = *table; method->path; method++)
            if (str_equal(method->path, path))
                return method;
    return NULL;
}

static bool files_serve(Exchange *exchange, Box *box, GError **error) {
    if (str_equal(exchange->method, "GET"))
        return transfer_download(exchange, box, error);
    if (str_equal(exchange->method, "POST"))
        return transfer_upload(exchange, box, error);
    return failure_set(error, 405, "files take GET and POST");
}

static bool sandbox_serve(Exchange *exchange, const char *id, GError **error) {
    bool is_code = str_equal(exchange_header(exchange, "E2b-Sandbox-Port"), CODE_PORT);
    /* The SDKs send only the traffic token when they manage contexts. */
    bool takes_either = is_code && g_str_has_prefix(exchange->path, "/contexts");
    if (!token_is_given(exchange, TOKEN_ACCESS, id) && !(takes_either && token_is_given(exchange, TOKEN_TRAFFIC, id)))
        return failure_set(error, 401, "the request lacks the sandbox's access token");
    g_autoptr(Box) box = box_open(id, error);
    if (!box)
        return false;
    if (is_code)
        return code_serve(exchange, box, error);
    if (str_equal(exchange->path, "/health"))
        return exchange_reply_json(exchange, 204, NULL);
    if (str_equal(exchange->path, "/files"))
        return files_serve(exchange, box, error);
    const Method *method = str_equal(exchange->method, "POST") ? method_find(exchange->path) : NULL;
    if (!method)
        return failure_set(error, 501, "sandboxd does not support this call; its docs/e2b.md lists what works");
    rpc_serve(exchange, box, method);
    return true;
}

static bool signed_serve(Exchange *exchange, GError **error) {
    g_autofree char *id = transfer_find_signer(exchange, error);
    g_autoptr(Box) box = id ? box_open(id, error) : NULL;
    return box && files_serve(exchange, box, error);
}

static bool request_serve(Exchange *exchange, GError **error) {
    g_autofree char *host = g_ascii_strdown(g_uri_get_host(exchange->uri), -1);
    guint16 port = 0;
    g_autofree char *visited = host_parse(host, &port);
    if (visited)
        return port_serve(exchange, visited, port, error);
    /* A web page can have its own name resolve to this machine, but can't change the header Host. */
    if (!g_strv_contains(OWN_HOSTS, host))
        return failure_set(error, 403, "this server answers only as localhost");
    if (exchange_header(exchange, "Origin"))
        return failure_set(error, 403, "this server takes no requests from web pages");
    if (exchange_header(exchange, "E2b-Sandbox-Id"))
        return sandbox_serve(exchange, exchange_header(exchange, "E2b-Sandbox-Id"), error);
    if (str_equal(exchange->path, "/files") && exchange_parameter(exchange, "signature"))
        return signed_serve(exchange, error);
    if (!token_equal(exchange_header(exchange, "X-API-Key"), key_get()))
        return failure_set(error, 401, "the API key is not this server's: run eval \"$(sandboxctl serve --env)\"");
    return api_serve(exchange, error);
}

void route_serve(Exchange *exchange) {
    g_autoptr(GError) error = NULL;
    if (!request_serve(exchange, &error))
        exchange_reply_error(exchange, error);
}
