/* Init's end of the conversation with the daemon, which may go away and come back at any time. */
#pragma once

#include "common/protocol/wire.h"

bool daemon_listen(const char *path, GError **error);
/* For a sandbox that is ending. */
void daemon_refuse_commands(void);
bool daemon_is_connected(void);
/* Sends an event, and sinks its body. False if no daemon got it. */
bool daemon_notify(const char *type, GVariant *body);
void daemon_prepare(void);
/* Events, which come before the commands have their turn, so that an exit follows what led to it. */
void daemon_report(void);
/* Requests. */
void daemon_dispatch(void);
