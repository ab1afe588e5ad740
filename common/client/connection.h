/* A client's connection to the system bus. It makes calls and hears signals, and serves nothing.
 *
 * Loading libsystemd and its six libraries takes longer than the daemon needs to run a command, so clients don't use
 * sd-bus. This also sends the authentication, Hello and the first call in one write, without waiting for an answer. */
#pragma once

#include "common/base/util.h"

#define BUS_DRIVER "org.freedesktop.DBus"
#define BUS_DRIVER_PATH "/org/freedesktop/DBus"

typedef struct {
    const char *destination;
    const char *path;
    const char *interface;
    const char *method;
    GVariant *arguments; /* a tuple */
    bool may_prompt;     /* polkit may ask for a password */
} BusCall;

/* A reply, an error or a signal. Each name is NULL if the message has none. */
typedef struct {
    const char *sender;
    const char *interface;
    const char *member;
    const char *error_name;
    /* The rest is for bus_message_read(). */
    const char *signature;
    GBytes *body;
    bool swapped;
    Fds fds;
    GVariant *header;
} BusMessage;

void bus_message_free(BusMessage *message);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BusMessage, bus_message_free)
/* The body as a tuple; NULL if it is malformed. Its descriptors move to fds, unless that is NULL. */
GVariant *bus_message_read(BusMessage *message, Fds *fds);
/* An error's text, or else its name. */
char *bus_message_explain(BusMessage *error);

typedef struct BusConnection BusConnection;
typedef void (*SignalHandler)(BusMessage *signal);

/* To $DBUS_SYSTEM_BUS_ADDRESS, or the usual socket. NULL with errno set on failure. */
BusConnection *connection_open(SignalHandler handler);
void connection_free(BusConnection *connection);
/* When this is readable, connection_read() has work. */
int connection_fd(const BusConnection *connection);
/* Why it has broken; NULL until it does. */
const char *connection_failure(const BusConnection *connection);

/* Returns the call's serial. connection_take() must follow. */
guint32 connection_send(BusConnection *connection, const BusCall *call);
/* Takes what has arrived, without waiting. */
void connection_read(BusConnection *connection);
/* Whether the reply may still come. */
bool connection_awaits(const BusConnection *connection, guint32 serial);
/* The reply; NULL if there is none, and then a later one is dropped. */
BusMessage *connection_take(BusConnection *connection, guint32 serial);
