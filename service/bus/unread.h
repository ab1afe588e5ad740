/* Keeps count of what we have sent and its receivers have left unread. dbus-daemon charges that to us, and at 127 MiB
 * or 64 descriptors stops reading from us altogether. dbus-broker charges the receiver, and here all counts as read. */
#pragma once

#include "common/base/util.h"

/* A connection to the bus, by its unique name. */
typedef struct {
    const char *name;
    uid_t uid;
} Receiver;

/* Whether a message can be sent now. A size of 0 stands for a small one whose size isn't known yet. */
bool unread_has_room(Receiver receiver, size_t size, unsigned descriptors);
/* Waits for that; false when a count after the deadline shows that what is unread leaves no room. Small messages always
 * get room once the receiver reads. */
bool unread_await_room(Receiver receiver, size_t size, unsigned descriptors, gint64 deadline);
/* Call it as the message is sent, with no wait between. */
void unread_add(Receiver receiver, size_t size, unsigned descriptors);
/* Says whose fault a lack of room is, and returns false. */
bool unread_refuse(uid_t uid, GError **error);
/* Whether it is out of room. Unlike the above, this is never so for one that keeps up, while its user has room. */
bool unread_is_behind(Receiver receiver);
