/* Stream sockets, in a fiber. */
#pragma once

#include "common/base/util.h"

bool socket_receive_all(int fd, void *into, size_t size, gint64 deadline);
bool socket_send_all(int fd, const void *data, size_t size);
/* For a relayed connection. From here on it is reset when it closes, unless socket_reset_on_close() says otherwise. */
void socket_tune(int fd);
/* For a tuned one whose peer has sent its last byte: if it has closed altogether, the socket soon polls as POLLERR. */
void socket_probe(int fd);
/* How long sent data may go unacknowledged before the connection fails. 0 is the kernel's own time. */
void socket_set_patience(int fd, gint64 usec);
void socket_reset_on_close(int fd, bool resets);
/* Makes closing reset the connection, so that the peer sees a failure and not a clean end. */
void socket_abort(int fd);
/* Sends a reset at once, drops what is queued, and wakes every fiber that waits on the socket. */
void socket_cut(int fd);
/* The mark of an accepted socket is its client's, by which the daemon knows the program that made that. 0 for none. */
guint32 socket_mark(int fd);
