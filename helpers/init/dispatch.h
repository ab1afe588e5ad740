/* The table of the daemon's requests: which part of init handles each, and when it is accepted. The few that concern
 * both the session and the confinement are divided here, so that the session needn't know how it is confined. */
#pragma once

#include "common/base/util.h"

/* Listens for the daemon. */
bool dispatch_begin(const char *socket_path, GError **error);
/* For a sandbox that is ending. */
void dispatch_refuse_commands(void);
