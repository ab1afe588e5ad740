/* A client's wishes for the network. They can only take away from what the sandbox has. */
#pragma once

#include "common/base/dict.h"
#include "helpers/serve/message.h"

typedef struct {
    GPtrArray *denied;
    GPtrArray *allowed;
    bool only_allowed; /* all else is denied */
} Narrowing;

/* From a request to create a sandbox. */
bool narrowing_read(Narrowing *narrowing, json_object *request, GError **error);
void narrowing_clear(Narrowing *narrowing);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Narrowing, narrowing_clear)
/* Fails if it would have to allow more than the sandbox may reach now. */
bool narrowing_apply(const Narrowing *narrowing, GVariant *sandbox, GError **error);
