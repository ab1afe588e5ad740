/* `secret set`, `list` and `rm`. A change is in force in running sandboxes when it returns. */
#pragma once

#include "service/model/request.h"

/* The options have hosts, variables, and either command or value. Returns the description. */
GVariant *secret_set(const char *name, const Request *request, GError **error);
bool secret_remove(uid_t owner, const char *name, GError **error);
/* A floating aa{sv}, with no value or command. */
GVariant *secrets_describe(uid_t owner);
