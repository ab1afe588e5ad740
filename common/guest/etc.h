/* Adapts the /etc of a root that the sandbox can change, at each start. Whatever fails is left out, so that no state of
 * the root keeps its owner from their work. */
#pragma once

#include "common/base/dict.h"

/* Adds the owner's account, the plan's "files" and the link to our sudo. Call it as that root's root user, inside. */
void etc_adapt(GVariant *plan, GVariant *user);
