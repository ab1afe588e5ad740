/* What the parts of the gateway share: the policy, the stand-in names, and the way to the daemon. */
#pragma once

#include "common/rule.h"

typedef struct {
    Rules *rules;
    Range stand_ins;
    int names;         /* the stand-in file */
    GHashTable *slots; /* name to slot */
    guint64 netns;     /* the cookie of the sandbox's network namespace */
} Policy;

/* Filled in before anything is served. */
extern Policy policy;

/* The stand-in for an allowed name, given out on first use. False when there are none left. */
bool policy_stand_in(const char *name, Address *address);

/* Connects to the daemon, and again whenever it restarts. Calls ready once, when the first policy has come. */
void daemon_follow(void (*ready)(void));

typedef struct {
    const char *verdict; /* allow, deny or fail */
    const char *reason;
    const char *protocol;
    const char *host;
    guint16 port;
    const Address *address; /* what the name resolved to, if known */
    const char *detail;
} Egress;

/* Goes out before the client sees the result, so the daemon knows of it by the time the command exits. */
void daemon_report(const Egress *egress);

/* Counts relayed bytes, and reports them at most once a second. They tell a slow reply from idleness. */
void daemon_count_traffic(size_t bytes);

/* Each runs in a fiber of its own. */
void dns_serve_datagrams(void *fd);
void dns_serve_stream(int client);
void relay_serve(int client);
