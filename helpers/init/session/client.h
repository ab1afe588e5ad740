/* Whoever is attached to a command. A client holds three pipes and a control socket, and needs neither the bus nor
 * the daemon from then on. docs/dbus.md has the control socket's lines. */
#pragma once

#include "helpers/init/session/command.h"

typedef struct Client Client;

/* The client that started the command. It takes input, the writing end of stdin, unless that is a terminal. */
bool client_add_first(Command *command, int *input, Wire *reply, GError **error);
bool client_attach(Command *command, GVariant *request, Wire *reply, GError **error);
void client_free(Client *client);

/* Microseconds since a client last left; the daemon counts idleness from then. */
guint64 clients_absence(void);
bool clients_have_driver(const Command *command);
/* The position in a stream that the driving client has reached. The command waits for that one alone. */
guint64 clients_position(const Command *command, int stream);
void clients_tell(Command *command, const char *line);
/* Ends each with that line, and no status. */
void clients_dismiss(Command *command, const char *line);
void clients_prepare(Command *command);
void clients_dispatch(Command *command);
