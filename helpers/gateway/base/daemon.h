/* The gateway's connection to the daemon. The gateway keeps serving while the daemon restarts, so reports wait in a
 * queue, and calls are sent again. */
#pragma once

#include "common/protocol/wire.h"
#include "common/rules/address.h"

typedef struct {
    void (*connected)(void);
    /* For each message that is not the reply to a call. */
    void (*received)(Wire *message);
} DaemonEvents;

/* Connects to the daemon, and again whenever it restarts. */
void daemon_follow(const DaemonEvents *events);
/* Sinks body. It waits in a bounded queue while the daemon is away. */
void daemon_tell(const char *type, GVariant *body);
/* Waits while that queue is half full, so that the next event will not be lost. */
void daemon_await_room(void);
/* Sinks body, and waits for the reply, also through a restart of the daemon. NULL on failure. */
Wire *daemon_call(const char *type, GVariant *body, gint64 deadline);

typedef struct {
    const char *verdict; /* allow, deny or fail */
    const char *reason;
    const char *protocol;
    const char *host;
    guint16 port;
    const Address *address; /* what the name resolved to, if known */
    const char *detail;
    const char *method; /* of an HTTP request */
    const char *path;
    const char *needs; /* a rule that would allow that request */
    guint32 mark;      /* see socket_mark() */
} Egress;

/* Goes out before the client sees the result, so the daemon knows of it by the time the command exits. */
void daemon_report(const Egress *egress);
