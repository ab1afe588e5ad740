/* The audit trail: one entry for each event, in the journal or, past its user's budget, in an overflow file.
 * docs/audit.md lists the events and their fields. */
#pragma once

#include "service/model/sandbox.h"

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
    EVENT_OVERFLOW,
    EVENT_PAUSE,
    EVENT_SUSPEND,
    EVENT_RESUME,
    EVENT_ARCHIVE,
    EVENT_RESTORE,
    EVENT_SET,
    EVENT_MOUNT,
    EVENT_UNMOUNT,
    EVENT_LIMIT,
    EVENT_KILL,
    EVENT_FAILED,
    EVENT_RULES,
    EVENT_REQUEST,
    EVENT_ANSWER,
    EVENT_TRUST,
    EVENT_POLICY,
    EVENT_APPLY,
    EVENT_DISCARD,
    EVENT_SYNC,
    EVENT_SNAPSHOT,
    EVENT_VERIFY,
    EVENT_RISKY,
    EVENT_SECRET,
    EVENT_USE,
    EVENT_SIGN,
    EVENT_IMAGE,
    EVENT_CHECKPOINT,
    EVENT_UNDO,
    EVENT_TRASH,
    EVENT_PROGRAM,
    EVENT_PROGRAM_EXIT,
} Event;

/* Each key of fields, which is sunk and may be NULL, becomes a field: "exit-status" gives SANDBOX_EXIT_STATUS. All
 * text is escaped. */
void audit(Sandbox *sandbox, Event event, GVariant *fields, const char *format, ...) G_GNUC_PRINTF(4, 5);
/* For what concerns no one sandbox. */
void audit_user(uid_t user, Event event, GVariant *fields, const char *format, ...) G_GNUC_PRINTF(4, 5);
/* sandbox is NULL for a call on the manager; name is then the name that the request gave, if any. */
void audit_refusal(Sandbox *sandbox, const char *name, uid_t caller, const char *request, const GError *error);

/* Tells the listener alone, and not the journal, what state the sandbox is in now. */
#define STATE_EVENT "state"
void audit_state(const Sandbox *sandbox);

/* Is called before each entry of a sandbox, other than those for its programs. */
extern void (*audit_before)(Sandbox *sandbox);
/* Is told of every entry: its owner, its event, and its fields with "name", "id" and "message". */
extern void (*audit_listener)(uid_t owner, const char *event, GVariant *fields);
/* Checks the names of events that a client gave. */
bool audit_check_events(const char *const *names, GError **error);

/* A pipe with the entries of one of the owner's sandboxes, also a removed one; -1 on failure. options may have
 * "follow", "since" and "events". */
int audit_read(uid_t owner, const char *name, GVariant *options, GError **error);
