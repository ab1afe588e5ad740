/* The files that take a user's audit entries once the user's share of the journal is spent. The daemon writes them, and
 * the worker for `log` reads them. docs/architecture.md has their format. */
#pragma once

#include "common/base/util.h"

/* It has a folder for each user. The number is the format's version. */
#define AUDIT_FOLDER STATE_FOLDER "/audit-1"

/* Each class of events has a budget and files of its own, so that a flood of one leaves room for the others. */
typedef enum {
    AUDIT_PROGRAMS,
    AUDIT_ACTIVITY,
    AUDIT_COMMANDS,
    AUDIT_CHANGES,
    AUDIT_CLASSES,
} AuditClass;
#define AUDIT_CLASS_NAMES STRV("programs", "activity", "commands", "changes")

/* A full part is renamed over the older one. */
#define OVERFLOW_PART ".jsonl"
#define OVERFLOW_OLD_PART ".old.jsonl"
#define OVERFLOW_TIME_FIELD "__REALTIME_TIMESTAMP"

static inline char *overflow_path(uid_t user, AuditClass class, const char *part) {
    return g_strdup_printf(AUDIT_FOLDER "/%u/%s%s", user, AUDIT_CLASS_NAMES[class], part);
}
