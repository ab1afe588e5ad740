/* What the parts of the gateway share: the policy, the stand-in names, and the way to the daemon. */
#pragma once

#include "common/protocol/wire.h"
#include "common/rules/proxy.h"
#include "common/rules/verdict.h"

/* rules and proxy are replaced whenever a fiber waits. */
typedef struct {
    Rules *rules;
    Proxy *proxy; /* NULL to dial directly */
    bool admins_proxy;
    Range stand_ins;
    int names;         /* the stand-in file */
    GHashTable *slots; /* name to slot */
    guint64 netns;     /* the cookie of the sandbox's network namespace */
    uid_t owner;
    char *name;         /* the sandbox's */
    unsigned changes;   /* counts each time that a verdict may have changed */
    GString *authority; /* the key and certificate of the sandbox's CA, once it needs one */
    GString *anchors;   /* the authorities that the owner trusts, beyond the machine's */
} Policy;

/* Filled in before anything is served. */
extern Policy policy;

bool policy_load(Wire *message, GError **error);
/* The stand-in for an allowed name, given out on first use. False when there are none left. */
bool policy_stand_in(const char *name, Address *address);

/* Connects to the daemon, and again whenever it restarts. Calls ready once, when the first policy has come. */
void daemon_follow(void (*ready)(void));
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
} Egress;

/* Goes out before the client sees the result, so the daemon knows of it by the time the command exits. */
void daemon_report(const Egress *egress);

#define CLIENTS_LIMIT 1024
#define RELAY_CLIENTS_LIMIT 4096

/* Runs serve in a fiber for each client of a listening socket, and closes the client afterwards. Clients past the limit
 * wait in the socket's queue. Listeners with a tag, which are the published ports, share a limit as well. */
typedef struct Listener Listener;
Listener *listener_start(int fd, void (*serve)(int client, guint16 tag), guint16 tag, unsigned limit);
/* Closes the socket. Clients that it has are served to their end. */
void listener_stop(Listener *listener);

/* Serves the ssh agent's socket that came with the policy, and no earlier one. */
void agent_follow(Wire *message);

/* Each runs in a fiber of its own. */
void dns_serve_datagrams(void *fd);
void dns_serve_stream(int client, guint16 unused);
void relay_serve(int client, guint16 unused);
