/* Reading and writing in a fiber, on behalf of a client. client is its socket, or -1: a wait ends when it hangs up. */
#pragma once

#include "common/base/fiber.h"

#define CHUNK_SIZE 65536

bool client_has_left(int client);
/* False if the client has left, or the deadline has passed. */
bool fd_await(int fd, short events, int client, gint64 deadline);
/* As read(2). */
ssize_t fd_receive(int fd, void *buffer, size_t size, int client);
bool fd_send(int fd, const void *data, size_t size, int client);
/* Without its newline. It reads no further, and gives NULL if the line is longer than limit. */
char *fd_receive_line(int fd, size_t limit, int client);
