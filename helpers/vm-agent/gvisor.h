/* The agent's part under gVisor, where the root, the network and the clock are there already. */
#pragma once

#include "common/base/dict.h"

/* The channel is then our standard input. */
void gvisor_begin(void);
/* From here on the agent is the owner, and so is each command without further ado. It keeps its capabilities. */
bool gvisor_boot(GVariant *plan, GError **error);
/* Its turns in the loop, in which it serves sudo. */
void gvisor_prepare(void);
void gvisor_dispatch(void);
/* Has the file server close all that no program uses. */
void gvisor_close_files(void);
/* The same if a command has ended, or if their processor time has changed. */
void gvisor_tidy(guint64 cpu, bool ended);
