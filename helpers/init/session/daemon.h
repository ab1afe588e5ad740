/* Init's end of the connection with the daemon, which may go away and come back at any time. */
#pragma once

#include "common/protocol/wire.h"

/* Fills in the reply's body and descriptors, if it has any. */
typedef bool (*RequestHandler)(Wire *request, Wire *reply, GError **error);

/* Every request goes to handle. on_disconnect is called when a daemon has gone, or another has taken its place. */
bool daemon_listen(const char *path, RequestHandler handle, void (*on_disconnect)(void), GError **error);
/* Call it after entering a user namespace, in which the daemon has another uid. */
void daemon_update_uid(void);
bool daemon_is_connected(void);
/* Sends an event, and sinks its body. False if no daemon got it. */
bool daemon_notify(const char *type, GVariant *body);
/* A request that is answered later. */
typedef struct {
    unsigned connection;
    guint64 serial;
} Ticket;

/* Keeps the handler's return from answering the request. */
Ticket daemon_defer(Wire *request);
/* Gives the failure if there is one. Sinks body, which may be NULL. Does nothing if that daemon has gone. */
void daemon_answer(Ticket ticket, GVariant *body, const Fds *fds, const GError *failure);
/* Answers a request with an error after which init can't go on. */
G_GNUC_NORETURN void daemon_fail_and_exit(const Wire *request, const GError *error);
void daemon_prepare(void);
void daemon_dispatch(void);
