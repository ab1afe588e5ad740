/* How much each user may write to the journal. A class of events can spend a day's share at once, and regains it over a
 * day. What has been spent outlasts the daemon. */
#pragma once

#include "common/protocol/overflow.h"

#define AUDIT_BYTES_PER_DAY ((guint64)128 << 20)

/* Reads what the last daemon left. It blocks, so it is for the daemon's start. */
void audit_budgets_load(void);
/* For each user's classes together; QUANTITY_NONE for no limit. A new value gives every user a full budget. */
void audit_budgets_set(guint64 bytes_per_day);
/* Whether an entry whose fields have that size may go to the journal. If so, it is charged. */
bool audit_budget_take(uid_t user, AuditClass class, size_t size);
