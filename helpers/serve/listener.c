#include "helpers/serve/listener.h"

#include "common/client/print.h"
#include "common/rules/address.h"
#include "common/system/loopback.h"
#include "helpers/serve/route.h"

#include <netinet/tcp.h>
#include <systemd/sd-daemon.h>

#define TABLE_LIMIT ((size_t)64 << 20)
#define TLS_HANDSHAKE 22
#define OPENING_PATIENCE (300 * SECONDS)
#define STATE_LISTEN "0A"

static void stranger_refuse(void *data) {
    static const char refusal[] =
        "HTTP/1.1 403 Forbidden\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n"
        "{\"code\":403,\"message\":\"this server is another user's: start your own\"}";
    static unsigned waiting;
    auto_fd int client = GPOINTER_TO_INT(data);
    char request[4096];
    /* Closing before its request is read would reset the connection, and take the reason with it. */
    if (++waiting < 16 && fiber_wait_fd(client, POLLIN, deadline_in(SECONDS)) &&
        read(client, request, sizeof request) > 0)
        (void)!write(client, refusal, strlen(refusal));
    waiting--;
}

/* Programs put https:// before getHost(), and libsoup would wait for that "request" to end. */
static void owner_admit(void *data) {
    auto_fd int client = GPOINTER_TO_INT(data);
    char first = 0;
    if (!fiber_wait_fd(client, POLLIN, deadline_in(OPENING_PATIENCE)) || recv(client, &first, 1, MSG_PEEK) != 1)
        return;
    if (first == TLS_HANDSHAKE) {
        print_message("refused a connection with TLS: use http:// or ws:// for this server and its sandboxes' ports");
        return;
    }
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    exchanges_serve(fd_steal(&client));
}

static void listener_main(void *data) {
    int listener = GPOINTER_TO_INT(data);
    while (fiber_wait_fd(listener, POLLIN, DEADLINE_NEVER)) {
        int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        uid_t uid = 0;
        bool is_owners = client >= 0 && loopback_find_peer(client, &uid) && uid == getuid();
        if (client >= 0)
            fiber_spawn(is_owners ? owner_admit : stranger_refuse, GINT_TO_POINTER(client));
        else if (errno != EAGAIN)
            fiber_sleep(100 * MSEC);
    }
}

static bool passed_check(int fd, guint16 *port, GError **error) {
    SocketAddress at = {0};
    Address address;
    if (sd_is_socket_inet(fd, AF_UNSPEC, SOCK_STREAM, 1, 0) <= 0 ||
        getsockname(fd, &at.any, &(socklen_t){sizeof at}) < 0 || !address_from_socket(&at.any, &address, port) ||
        address_classify(&address) != ADDRESS_LOOPBACK)
        return error_set(error, ERROR_INVALID, "each ListenStream= of the socket unit must be a TCP port on loopback");
    if (!fd_set_nonblocking(fd))
        return error_errno(error, "cannot use the socket");
    return true;
}

bool listeners_open(guint16 *port, GError **error) {
    int passed = sd_listen_fds(true);
    for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + passed; fd++) {
        if (!passed_check(fd, port, error))
            return false;
        fiber_spawn(listener_main, GINT_TO_POINTER(fd));
    }
    if (passed > 0)
        return exchanges_begin(SD_LISTEN_FDS_START, route_serve, error);
    int fds[2];
    if (!loopback_listen(port, fds))
        return error_set(error, ERROR_CONFLICT, "cannot listen on port %u: %s; choose another with --port", *port,
                         strerror(errno));
    for (int i = 0; i < 2 && fds[i] >= 0; i++)
        fiber_spawn(listener_main, GINT_TO_POINTER(fds[i]));
    return exchanges_begin(fds[0], route_serve, error);
}

bool listener_find(guint16 port, uid_t *uid) {
    g_autofree char *pattern =
        g_strdup_printf("^ *\\d+: \\w+:%04X \\w+:0000 " STATE_LISTEN " \\S+ \\S+ \\S+ +(\\d+)", port);
    g_autoptr(GRegex) row = g_regex_new(pattern, G_REGEX_MULTILINE, 0, NULL);
    bool found = false;
    for (const char *const *path = STRV("/proc/net/tcp", "/proc/net/tcp6"); *path; path++) {
        g_autoptr(GString) table = file_read(AT_FDCWD, *path, TABLE_LIMIT);
        g_autoptr(GMatchInfo) match = NULL;
        for (g_regex_match(row, table ? table->str : "", 0, &match); g_match_info_matches(match);
             g_match_info_next(match, NULL)) {
            g_autofree char *owner = g_match_info_fetch(match, 1);
            /* Another user's socket counts before ours. */
            if (!found || *uid == getuid())
                *uid = (uid_t)g_ascii_strtoull(owner, NULL, 10);
            found = true;
        }
    }
    return found;
}
