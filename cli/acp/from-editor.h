/* Handles what the editor sends. */
#pragma once

#include "cli/acp/relay.h"

/* Its data is the relay. */
extern const RpcRole EDITOR_ROLE;

/* Starts the project's adapter if the arguments name a project, and otherwise one in a bare sandbox. */
bool editor_prepare(Relay *relay, GError **error);
/* Sends on the calls that were held, once the project's adapter is ready for them. */
void editor_release_held(Relay *relay);
