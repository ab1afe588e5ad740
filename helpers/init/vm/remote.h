/* The spawner for a virtual machine: it passes each request on to the guest's agent. The guest's word counts only for
 * its own commands' output and statuses. If it doesn't end a command when told to, the command ends without it. */
#pragma once

#include "common/guest/channel.h"
#include "common/spawn/spawn.h"

extern const Spawner remote_spawner;

void remote_begin(Channel *guest);
/* Takes the frames of events from the guest. False for nonsense. *ended says whether a command has exited. */
bool remote_take_events(GVariant *message, bool *ended);
/* How many commands have exited or been given up so far. */
guint64 remote_count_exits(void);
/* Kills all that a command has started, also after it has been forgotten. */
void remote_kill_all(guint64 id);
/* The guest has gone. Each command that still ran is killed, and with a farewell, that is its last output. */
void remote_end(const char *farewell);
/* A floating dictionary, from which remote_restore() takes over the commands of a guest that was saved. */
GVariant *remote_save(void);
void remote_restore(GVariant *saved);
void remote_prepare(void);
/* Call it after the session has read this turn's output. */
void remote_dispatch(void);
