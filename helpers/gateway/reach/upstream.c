#include "helpers/gateway/reach/upstream.h"

#include "common/base/fiber.h"
#include "helpers/gateway/base/socket.h"
#include "helpers/gateway/passage/opening.h"
#include "helpers/gateway/reach/dial.h"
#include "helpers/gateway/reach/lookup-cache.h"

#define HEAD_LIMIT 16384
#define PATIENCE (60 * SECONDS)

/* Reads up to the empty line and no further, since the host's own first words may follow. */
static GString *head_read(int fd) {
    g_autoptr(GString) head = g_string_new(NULL);
    char chunk[1024];
    for (gint64 deadline = deadline_in(PATIENCE); head->len < HEAD_LIMIT && fiber_wait_fd(fd, POLLIN, deadline);) {
        ssize_t seen = recv(fd, chunk, sizeof chunk, MSG_PEEK);
        size_t used = 0;
        bool whole = false;
        while (!whole && (ssize_t)used < seen && chunk[used] != '\0') {
            g_string_append_c(head, chunk[used++]);
            whole = g_str_has_suffix(head->str + head->len - MIN(head->len, 3), "\n\r\n") ||
                    g_str_has_suffix(head->str + head->len - MIN(head->len, 2), "\n\n");
        }
        if (used == 0 || recv(fd, chunk, used, 0) != (ssize_t)used)
            return NULL;
        if (whole)
            return g_steal_pointer(&head);
    }
    return NULL;
}

/* Adds the login for the proxy that it reached to headers. */
static int proxy_dial(GString *headers, GError **error) {
    if (!policy.proxy) {
        error_format(error, ERROR_FAILED, "the proxy was withdrawn");
        return -1;
    }
    g_autofree char *host = g_strdup(policy.proxy->host);
    guint16 port = policy.proxy->port;
    bool checked = !policy.admins_proxy;
    Address address;
    bool named = !address_parse(host, &address);
    int failure = 0;
    if (policy.proxy->authorization)
        g_string_append_printf(headers, "Proxy-Authorization: %s\r\n", policy.proxy->authorization);
    g_autoptr(GArray) addresses = named ? lookup_cached(host, &failure) : lookup_name(host, &failure);
    for (unsigned i = 0; checked && addresses && i < addresses->len; i++) {
        if (!policy_admits(policy.rules, named ? host : NULL, &g_array_index(addresses, Address, i), port)) {
            error_format(error, ERROR_DENIED, "the administrator's policy forbids your proxy %s", host);
            return -1;
        }
    }
    int fd = addresses ? dial_connect(addresses, port, &address) : -1;
    if (fd >= 0)
        return fd;
    error_format(error, ERROR_FAILED, "cannot reach the proxy %s: %s", host,
                 addresses ? strerror(errno) : gai_strerror(failure));
    lookup_forget(host);
    return -1;
}

static int request_send(GString *request, GError **error) {
    auto_fd int fd = proxy_dial(request, error);
    g_string_append(request, "\r\n");
    if (fd < 0 || socket_send_all(fd, request->str, request->len))
        return fd_steal(&fd);
    error_format_errno(error, "cannot write to the proxy");
    return -1;
}

static bool header_is_passed(const char *line) {
    for (const char *const *name = STRV("connection", "keep-alive", "proxy-", "content-length", "transfer-encoding",
                                        "upgrade", "max-forwards", "x-http-method", "x-method-override");
         *name; name++)
        if (g_ascii_strncasecmp(line, *name, strlen(*name)) == 0)
            return false;
    return *line != '\0';
}

/* The client's GET or HEAD as a proxy wants it; NULL for any other request. With a body, or a second request, the
 * client could speak to the proxy for itself. */
static GString *request_rewrite(const GString *head, const char *authority) {
    g_auto(GStrv) lines = g_strsplit(head->str, "\n", -1);
    g_auto(GStrv) words = g_strsplit_set(g_strchomp(lines[0]), " \t\r\v\f", -1);
    if (g_strv_length(words) != 3 || !g_strv_contains(STRV("GET", "HEAD"), words[0]) || words[1][0] != '/' ||
        !g_strv_contains(STRV("HTTP/1.0", "HTTP/1.1"), words[2]))
        return NULL;
    GString *request = g_string_new(NULL);
    g_string_printf(request, "%s http://%s%s %s\r\nConnection: close\r\n", words[0], authority, words[1], words[2]);
    for (char **line = lines + 1; *line; line++)
        if (header_is_passed(g_strstrip(*line)) && !strchr(*line, '\r'))
            g_string_append_printf(request, "%s\r\n", *line);
    return request;
}

int upstream_connect(Passage *passage, GError **error) {
    g_autofree char *authority = host_with_port(passage->host, passage->port);
    g_autoptr(GString) request = g_string_new(NULL);
    g_string_printf(request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", authority, authority);
    auto_fd int tunnel = request_send(request, error);
    if (tunnel < 0)
        return -1;
    g_autoptr(GString) head = head_read(tunnel);
    guint64 status = head && g_str_has_prefix(head->str, "HTTP/1.")
                         ? g_ascii_strtoull(head->str + strcspn(head->str, " "), NULL, 10)
                         : 0;
    if (status / 100 == 2)
        return fd_steal(&tunnel);
    /* Many proxies tunnel only to port 443. */
    bool untunnelled = passage->port == 80 && (status == 403 || status == 405) && !passage->inspection &&
                       passage_may_fetch_unseen(passage);
    g_autoptr(GString) opening = untunnelled ? head_read(passage->client) : NULL;
    Sniff sniff = opening ? opening_admit(passage, (guint8 *)opening->str, opening->len) : SNIFF_MORE;
    if (sniff == SNIFF_MISMATCH)
        return -1;
    g_autoptr(GString) plain = sniff == SNIFF_HTTP1 ? request_rewrite(opening, authority) : NULL;
    passage->forwarded = plain != NULL;
    if (plain && passage_verdict(passage).outcome == OUTCOME_ALLOW)
        return request_send(plain, error);
    if (status == 0)
        error_format(error, ERROR_FAILED, "the proxy gave no HTTP answer");
    else
        error_format(error, ERROR_FAILED, "the proxy answered %u%s", (unsigned)status,
                     status == 401 || status == 407 ? ": it wants another login"
                     : untunnelled ? ": it won't tunnel to port 80, so only GET and HEAD requests for this host work"
                                   : "");
    return -1;
}
