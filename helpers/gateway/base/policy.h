/* The gateway's copy of the sandbox's policy, which the daemon sends whole at each change, and the stand-in addresses
 * that it gives to names. */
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
    GHashTable *slots; /* name and alias to slot */
    guint64 netns;     /* the cookie of the sandbox's network namespace */
    uid_t owner;
    char *name;         /* the sandbox's */
    char *hostname;     /* what it calls itself; NULL if that can't be looked up */
    unsigned changes;   /* counts each time that a verdict may have changed */
    GString *authority; /* the key and certificate of the sandbox's CA, once it needs one */
    GString *anchors;   /* the authorities that the owner trusts, beyond the machine's */
} Policy;

/* Filled in before anything is served. */
extern Policy policy;

bool policy_load(Wire *message, GError **error);
/* The stand-in for an allowed name, given out on first use. alias is the short name that was completed to it, or NULL.
 * False when there are none left. */
bool policy_stand_in(const char *name, const char *alias, Address *address);
