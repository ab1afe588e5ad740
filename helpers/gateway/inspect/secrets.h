/* The values of the sandbox's secrets. Each is fetched from the daemon when a request first needs it. */
#pragma once

#include "common/base/fiber.h"

typedef struct {
    char *name;
    char *placeholder;
    GPtrArray *values; /* the present one, and then earlier ones, which a server may still echo */
    guint64 revision;
    gint64 expires;
    bool doubted;
    FiberLock fetching;
} Secret;

/* Those that the rules give this host. They stay valid for good, but have a value only after secret_fetch(). */
GPtrArray *secrets_for(const char *host, guint16 port);
/* It may wait. */
bool secret_fetch(Secret *secret);
/* The server has refused it, so a command may have a newer one. */
void secret_doubt(Secret *secret);
/* After the rules have changed. */
void secrets_recheck(void);
