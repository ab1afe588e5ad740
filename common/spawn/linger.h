/* The moment after a command's end in which what it left behind may finish, such as the `tee` that logs a script.
 * Nothing tells that from a server, so the moment ends when they fall silent and asleep, and at a limit otherwise. */
#pragma once

#include "common/base/util.h"

typedef struct {
    pid_t session;   /* whose processes count; 0 for all of the sandbox's */
    gint64 quiet_at; /* when to look whether they are asleep */
    gint64 limit_at;
    gint64 counted_at;
    gint64 heard_at;   /* their last output */
    guint64 late_size; /* and all of it, in bytes */
} Linger;

Linger linger_begin(pid_t session);
/* They have written size more bytes. With blocked, they have waited for a slow reader since the last call. */
void linger_count(Linger *linger, guint64 size, bool blocked);
gint64 linger_deadline(const Linger *linger);
bool linger_is_over(Linger *linger);
/* Whether it ended while they were still writing. */
bool linger_was_cut(const Linger *linger);
