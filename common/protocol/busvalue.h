/* sd-bus messages to and from GVariant, so that the rest of the code handles values of one kind. */
#pragma once

#include "common/base/dict.h"
#include "common/protocol/bus-names.h"

#include <systemd/sd-bus.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sd_bus_message, sd_bus_message_unref)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sd_bus_slot, sd_bus_slot_unref)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(sd_bus_error, sd_bus_error_free)

/* Appends each member of a tuple, and sinks it if it is floating. Returns a negative errno on failure. */
int bus_append(sd_bus_message *message, GVariant *tuple, const Fds *fds);
/* The whole body as a tuple. Descriptors are copied into fds, or refused if that is NULL. */
GVariant *bus_read(sd_bus_message *message, Fds *fds, GError **error);

/* Errors of other services become ERROR_FAILED. Always returns false. */
bool bus_error_take(const sd_bus_error *from, GError **error);
