/* The guest's end of init's remote spawner: it gives each request to the local one, and sends back what comes of it. */
#pragma once

#include "common/base/dict.h"

/* Handles a message about a command. False if it is of another type. */
bool commands_handle(const char *type, guint64 id, GVariant *body);
/* Whether any has yet to exit. */
bool commands_are_running(void);
/* Hangs up on those with a terminal, since an interactive shell ignores SIGTERM. */
void commands_hang_up(void);
/* Whether all events and all of their own output have been sent. */
bool commands_are_settled(void);
void commands_prepare(void);
/* Sends their output. */
void commands_read(void);
/* Whether there are events for commands_send_events(). */
bool commands_have_events(void);
void commands_send_events(void);
