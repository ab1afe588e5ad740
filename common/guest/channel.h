/* The byte stream between init and the agent in a virtual machine. Init takes the other end for hostile.
 *
 * It carries messages, and flows. A flow is a pair of byte streams under one ID, which both ends open when a message
 * tells them to. Each direction has a window: the sender may be only so far ahead of the reader. So a slow reader holds
 * up nobody else, and no sender can make the other end keep more than that. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/dict.h"

#define FLOW_WINDOW ((size_t)128 * 1024)

typedef struct Channel Channel;
typedef struct Flow Flow;

/* Returns false for nonsense. */
typedef bool (*MessageHandler)(const char *type, guint64 id, GVariant *body);

/* Takes fd, which is non-blocking. A message from the other end may have at most message_limit bytes. */
Channel *channel_new(int fd, size_t message_limit, MessageHandler handle);
void channel_free(Channel *channel);
/* Queues a message. Sinks body, which may be NULL. */
void channel_send(Channel *channel, const char *type, guint64 id, GVariant *body);
/* How many bytes the other end has yet to take. */
size_t channel_backlog(const Channel *channel);
/* Why it is of no more use; NULL while it is. */
const char *channel_fault(const Channel *channel);

/* What is queued from now on waits for channel_release(). */
void channel_hold(Channel *channel);
void channel_release(Channel *channel);
bool channel_is_held(const Channel *channel);
/* The bytes that a held one has yet to send, as a floating ay. Another goes on with them by channel_restore(). */
GVariant *channel_save(const Channel *channel);
void channel_restore(Channel *channel, Bytes unsent);

/* Its turns in the loop. The first also sends what it can. */
void channel_prepare(Channel *channel);
void channel_dispatch(Channel *channel);
/* Handles bytes as if they had been read. */
void channel_feed(Channel *channel, const guint8 *bytes, size_t size);
/* Takes the bytes that wait to be sent. */
GBytes *channel_take_unsent(Channel *channel);

/* NULL if that ID is in use. */
Flow *flow_open(Channel *channel, guint64 id);
/* Ends both directions. */
void flow_close(Flow *flow);
/* A floating dictionary, from which flow_restore() opens it on another channel. Both give NULL for nothing. */
GVariant *flow_save(const Flow *flow);
Flow *flow_restore(Channel *channel, GVariant *saved);

/* How much flow_write() takes now. */
size_t flow_room(const Flow *flow);
void flow_write(Flow *flow, const void *bytes, size_t size);
void flow_end(Flow *flow);
/* Ends it as a reset ends a connection. */
void flow_break(Flow *flow);
/* Whether the other end reads no more. */
bool flow_is_refused(const Flow *flow);

/* What has come and is not yet consumed. */
const guint8 *flow_peek(const Flow *flow, size_t *size);
void flow_consume(Flow *flow, size_t size);
/* Whether all has been consumed, and no more will come. */
bool flow_is_drained(const Flow *flow);
bool flow_is_broken(const Flow *flow);
/* All that has come, in bytes. */
guint64 flow_received(const Flow *flow);
/* Drops what has come and what will, and tells the other end. */
void flow_refuse(Flow *flow);
