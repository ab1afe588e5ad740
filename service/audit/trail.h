/* A trail takes the starts and ends of one sandbox's programs, from the kernel or from a guest, and passes each to the
 * table of running programs, the sandbox's file and the journal. It lasts from a start until all is written after the
 * stop. Only trail_save() waits. */
#pragma once

#include "service/audit/entries.h"
#include "service/audit/file.h"
#include "service/audit/running.h"

struct Trail {
    Sandbox *sandbox;
    ProgramTable table;
    ProgramFile file;
    ProgramEntries *entries;
    bool open;               /* more may come */
    GHashTable *ended_early; /* the IDs that ended before the table was whole; NULL once it is */
    bool new_guest;          /* it has reported no program yet */
    bool kept;               /* by a fiber that writes what waits */
    FiberCond hurry;
    FiberLock saving;

    /* For the kernel's reports. */
    guint64 group;     /* the control group that is watched; 0 for none */
    GPtrArray *mounts; /* the sandbox's mount table; NULL until it is needed */
    gint64 mounts_at;
};

/* Makes one if there is none. */
Trail *trail_open(Sandbox *sandbox);
/* Says that no earlier program runs any more. */
void trail_boot(Trail *trail);
/* Has the table filled from the file, for programs that began before this trail did. */
void trail_recall(Trail *trail);
void trail_close(Trail *trail);

void trail_add_start(Trail *trail, const ProgramStart *start);
void trail_add_end(Trail *trail, guint64 id, gint64 time, unsigned status);
/* reason is "stopped" or "unreported". */
void trail_add_loss(Trail *trail, guint64 count, const char *reason);

/* Brings the sandbox's file up to date, if it has a trail. */
void trail_save(Sandbox *sandbox);
