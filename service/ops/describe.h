/* What `status` shows. docs/commands.md lists the keys. */
#pragma once

#include "service/model/sandbox.h"

GVariant *sandbox_describe(Sandbox *sandbox);
/* Only those keys, of which none may come twice. */
GVariant *sandbox_describe_some(Sandbox *sandbox, const char *const *keys);
