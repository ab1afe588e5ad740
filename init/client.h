/* Whoever is attached to a command. A client holds three pipes and a control socket, and needs neither the bus nor
 * the daemon from then on. docs/dbus.md has the control socket's lines. */
#pragma once

#include "init/command.h"

#define STREAM_NAMES STRV("stdin", "stdout", "stderr")

typedef struct Client Client;

/* Takes input, the writing end of the command's stdin, unless that is a terminal. */
bool client_add(Command *command, int *input, Wire *reply, GError **error);
void client_free(Client *client);

/* The oldest position in a stream that a client still needs. */
guint64 clients_position(const Command *command, int stream);
void clients_tell(Command *command, const char *line);
void clients_prepare(Command *command);
void clients_dispatch(Command *command);
