/* One HTTP/2 connection, with nghttp2: a fiber that reads it, and one that writes it. */
#pragma once

#include "common/base/fiber.h"
#include "helpers/gateway/inspect/channel.h"
#include "helpers/gateway/inspect/head.h"

#include <nghttp2/nghttp2.h>

/* None of them may wait. stream is the user data of a stream. */
typedef struct {
    /* For a client's new stream. NULL refuses it. */
    void *(*open)(Session *session, int32_t id);
    /* It may take the head over. */
    void (*head)(void *stream, Head *head, bool last);
    /* Its window opens again with nghttp2_session_consume_stream(). */
    void (*data)(void *stream, const guint8 *data, size_t size);
    void (*end)(void *stream);
    void (*close)(void *stream, guint32 code);
    /* Both fibers have finished. Streams that were open get no close. */
    void (*gone)(Session *session);
} SessionEvents;

struct Session {
    nghttp2_session *nghttp2;
    Channel *channel;
    const SessionEvents *events;
    void *owner;
    Head incoming;
    unsigned fibers;
    bool over;
    FiberCond wake;
};

/* With an open event, we are the server. */
Session *session_start(Channel *channel, const SessionEvents *events, void *owner);
void session_free(Session *session);
/* For a session with a server, while it has no streams. */
void session_hand_over(Session *session, const SessionEvents *events, void *owner);
bool session_takes_requests(const Session *session);
/* After anything has been submitted. */
void session_wake(Session *session);
void session_stop(Session *session);
void session_reset(Session *session, int32_t id, guint32 code);
/* They point into head. */
nghttp2_nv *head_to_pairs(const Head *head);
