/* Requests of the daemon's that only the guest can answer. Each has a deadline, so a silent guest holds nobody up. */
#pragma once

#include "common/guest/channel.h"
#include "common/protocol/wire.h"

/* Makes the daemon's reply from the guest's. That is NULL if none came in time, and then *error says so already. fd is
 * what query_send() was given. */
typedef void (*QueryFinish)(GVariant *answer, int *fd, Wire *reply, GError **error);

typedef struct {
    const char *type;
    GVariant *body; /* floating, or NULL */
    gint64 patience;
    QueryFinish finish; /* NULL for a reply with nothing in it */
    int fd;             /* it is taken; -1 for none */
} Query;

/* Defers the request. Returns the ID under which the guest gets the query. */
guint64 query_send(Channel *channel, Wire *request, const Query *query);
void query_take_answer(guint64 id, GVariant *answer);
/* Fails them all now. */
void queries_expire(void);
void queries_prepare(void);
void queries_dispatch(void);
