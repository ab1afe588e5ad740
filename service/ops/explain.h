/* `policy show` and `policy check`. */
#pragma once

#include "service/model/request.h"

/* A floating aa{sv} of kind, value and origin: the administrator's, and unless sandbox is NULL, its own. */
GVariant *explain_rules(const Sandbox *sandbox);
/* The verdict on HOST[:PORT], or on a path if it starts with '/', '.' or '~'. A floating dictionary. */
GVariant *explain_target(Sandbox *sandbox, const char *target, const Request *request, GError **error);
