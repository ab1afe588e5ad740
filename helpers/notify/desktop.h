/* The desktop's notification server, on the session bus. No call waits for it. */
#pragma once

#include "common/protocol/busvalue.h"

typedef struct {
    void (*leaving)(void); /* the server, along with what it shows; desktop_close() still reaches it */
    void (*pressed)(guint32 id, const char *action);
    void (*closed)(guint32 id);
} DesktopEvents;

typedef struct {
    const char *summary;
    const char *body;           /* plain text */
    const char *const *actions; /* pairs of key and label */
    gint32 milliseconds;        /* -1 leaves it to the server */
} Notification;

/* Returns a descriptor that is readable when desktop_process() has work, or -1. */
int desktop_connect(const DesktopEvents *events, GError **error);
/* Sends what is queued and handles what has come. Returns how many messages that were, or -1 if the bus is gone. */
int desktop_process(void);
/* Whether to hear of presses and closings. Servers broadcast those of every program. */
void desktop_listen(bool wanted);

/* Whether there is a server, and its capabilities are known. */
bool desktop_is_ready(void);
bool desktop_can(const char *capability);
/* Asks the bus to start a server if there is none. */
void desktop_summon(void);
/* The reply holds the notification's ID. slot and on_reply may be NULL. */
bool desktop_show(const Notification *notification, sd_bus_slot **slot, sd_bus_message_handler_t on_reply, void *data);
void desktop_close(guint32 id);
