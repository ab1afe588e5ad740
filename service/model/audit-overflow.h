/* Takes the audit entries for which their user's budget has no room, and appends them to that user's files. Now and
 * then it tells the journal how many there were. */
#pragma once

#include "common/protocol/overflow.h"

/* fields are those for the journal, as NAME=VALUE and without control characters. It doesn't wait. */
void overflow_add(uid_t user, AuditClass class, gint64 time, GPtrArray *fields);
/* Waits, for some seconds at most, until the entries so far are in the user's files. */
void overflow_await(uid_t user);
/* Waits likewise for all users, and tells the journal what it has not been told yet. */
void overflow_flush(void);
