/* Starting or ending a sandbox keeps systemd, the bus and several helpers busy, and all users share those. So while
 * somebody else is at work, a user's starts and ends take turns, on at most half of the processors. */
#pragma once

#include "common/base/util.h"

typedef struct Turn Turn;

/* For each sandbox or command that is started for that user. */
void turns_note_work(uid_t user);
/* Waits, in a fiber, behind that user's earlier turns. One that lasts long stops counting, since it is most likely
 * waiting for a disk or a person. */
Turn *turn_take(uid_t user);
void turn_end(Turn *turn);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Turn, turn_end)
