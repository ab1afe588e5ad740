/* Messages between the daemon and its init, gateway and worker processes, on SOCK_SEQPACKET sockets.
 * A sandbox outlives an upgrade, so a reader ignores keys that it doesn't know, and a change of meaning needs a
 * new WIRE_VERSION. */
#pragma once

#include "common/base/dict.h"

#include <sys/socket.h>

#define WIRE_VERSION 1
#define WIRE_LIMIT (8 << 20)

typedef struct {
    char *type;
    guint64 serial; /* pairs a "reply" or "error" with its request; 0 for an event */
    GVariant *body;
    Fds fds;
} Wire;

void wire_free(Wire *message);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Wire, wire_free)

/* Sinks a floating body, which may be NULL, and leaves fds open. Sets errno on failure. */
bool wire_send(int socket, const char *type, guint64 serial, GVariant *body, const Fds *fds);
bool wire_send_error(int socket, guint64 serial, const GError *error);
/* NULL with errno on failure: EPIPE at the end, EBADMSG for a message that is malformed or of another version. */
Wire *wire_receive(int socket);
bool wire_is(const Wire *message, const char *type);
/* False, with the peer's error, if this is an "error" message. */
bool wire_check(const Wire *message, GError **error);
int wire_take_fd(Wire *message, const char *key);

/* Unix sockets by path, close-on-exec and non-blocking; -1 with errno on failure. */
int wire_listen(const char *path);
int wire_connect(const char *path);
