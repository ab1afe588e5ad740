/* What a list says of a reviewed workspace: how many changes it has, and whether they are verified. They are counted in
 * the background, without a freeze, and remembered until the sandbox can have changed. None of this counts as a use. */
#pragma once

#include "service/model/sandbox.h"

/* Has those counted that need it, and waits for them a second at most. asked_at is monotonic. */
void summaries_refresh(GPtrArray *sandboxes, gint64 asked_at);
/* Sinks description, and gives a floating one with what is known. */
GVariant *summary_add(const Sandbox *sandbox, GVariant *description, gint64 asked_at);
