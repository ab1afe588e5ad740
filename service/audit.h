/* The audit trail: one journal entry for each event. docs/audit.md lists the events and their fields. */
#pragma once

#include "service/sandbox.h"

typedef enum {
    EVENT_CREATE,
    EVENT_START,
    EVENT_EXEC,
    EVENT_EXIT,
    EVENT_EGRESS_ALLOW,
    EVENT_EGRESS_DENY,
    EVENT_EGRESS_FAIL,
    EVENT_STOP,
    EVENT_REMOVE,
    EVENT_REFUSED,
    EVENT_LOST,
    EVENT_PAUSE,
    EVENT_RESUME,
    EVENT_ARCHIVE,
    EVENT_RESTORE,
    EVENT_SET,
    EVENT_MOUNT,
    EVENT_UNMOUNT,
    EVENT_LIMIT,
    EVENT_KILL,
    EVENT_FAILED,

} Event;

/* Each key of fields, which is sunk and may be NULL, becomes a field: "exit-status" gives SANDBOX_EXIT_STATUS. All
 * text is escaped. */
void audit(Sandbox *sandbox, Event event, GVariant *fields, const char *format, ...) G_GNUC_PRINTF(4, 5);
/* sandbox is NULL for a call on the manager; name is then the name that the request gave, if any. */
void audit_refusal(Sandbox *sandbox, const char *name, uid_t caller, const char *request, const GError *error);

/* Lets a burst through, and then a steady rate. Starts out zeroed. */
typedef struct {
    gint64 spent_until;
} Budget;
bool budget_take(Budget *budget, unsigned burst, unsigned per_second);

/* A pipe with the entries of one of the owner's sandboxes, also a removed one; -1 on failure. */
int audit_read(uid_t owner, const char *name, bool follow, GError **error);
