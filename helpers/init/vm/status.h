/* What the guest says of its commands: how many tasks they have, their CPU time, and how often they hit a limit. The
 * daemon gets it as numbers, and only so often. */
#pragma once

#include "common/base/dict.h"

void status_take(GVariant *message);
/* Sends a change now, so that it comes before the exit that it explains. */
void status_flush(void);
/* A floating dictionary. */
GVariant *status_describe(void);
void status_prepare(void);
void status_dispatch(void);
bool status_has_tasks(void);
