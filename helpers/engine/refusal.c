#include "helpers/engine/refusal.h"

#include <poll.h>
#include <sys/socket.h>

#define CLIENT_PATIENCE (2 * SECONDS)

/* 0 at the end, and at the deadline. */
static size_t client_read(int client, char *buffer, size_t size, gint64 deadline) {
    if (deadline_passed(deadline) || poll(&(struct pollfd){client, POLLIN}, 1, deadline_timeout(deadline)) <= 0)
        return 0;
    ssize_t count = read(client, buffer, size);
    return count > 0 ? (size_t)count : 0;
}

static void client_refuse(int client, const char *message) {
    char request[4096];
    gint64 deadline = deadline_in(CLIENT_PATIENCE);
    size_t size = client_read(client, request, sizeof request, deadline);
    bool head = size >= strlen("HEAD") && memcmp(request, "HEAD", strlen("HEAD")) == 0;
    g_autofree char *response = g_strdup_printf("HTTP/1.1 503 Service Unavailable\r\nContent-Type: text/plain\r\n"
                                                "Content-Length: %zu\r\nConnection: close\r\n\r\n%s",
                                                strlen(message), head ? "" : message);
    send(client, response, strlen(response), MSG_NOSIGNAL);
    /* To close with a part of the request unread would reset the connection, and hide the answer. */
    shutdown(client, SHUT_WR);
    while (size > 0)
        size = client_read(client, request, sizeof request, deadline);
}

void clients_refuse(int listener, const char *message, gint64 deadline) {
    do {
        poll(&(struct pollfd){listener, POLLIN}, 1, deadline_timeout(deadline));
        auto_fd int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (client >= 0)
            client_refuse(client, message);
    } while (!deadline_passed(deadline));
}
