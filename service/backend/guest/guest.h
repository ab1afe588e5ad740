/* What the back ends with a kernel of their own share: commands run under an agent, which init talks to. */
#pragma once

#include "service/backend/backend.h"

/* The table to start from. */
const Backend *guest_backend(void);
/* Both sink the dictionary. The first fails for a guest that is frozen, and the second doesn't wait for one. */
Wire *guest_call(Sandbox *sandbox, const char *type, GVariant *body, GError **error);
void guest_set_limits(Sandbox *sandbox, GVariant *limits);
