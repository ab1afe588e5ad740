/* Relays between our streams and a command's, until the command ends. */
#pragma once

#include "common/dict.h"

/* Adds the terminal's part to the options of Exec, and sinks them. */
GVariant *session_options(GVariant *options);
/* Takes the descriptors of Exec's reply, and returns the command's exit status. Each line on the control socket that
 * tells of the network is added to notes. */
int session_run(GVariant *process, Fds *fds, GPtrArray *notes, GError **error);
