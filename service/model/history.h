/* The status and last output of commands that ended with nobody attached. They outlast a stop and a reboot, since
 * that is when their owner comes back to look. */
#pragma once

#include "common/protocol/wire.h"
#include "service/model/sandbox.h"

/* Waits. report, which has the output, may be NULL. */
void history_add(Sandbox *sandbox, GVariant *entry, GVariant *report);
GPtrArray *history_list(const Sandbox *sandbox);
/* Descriptors that behave like those of a command that has just ended. */
Wire *history_open(const Sandbox *sandbox, guint64 id, bool output, GError **error);
