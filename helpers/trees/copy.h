/* Makes a layer: a frozen copy of a tree. Its index remembers what each file's inode looked like, as git's does, so
 * that the next copy can share whatever hasn't changed. */
#pragma once

#include "common/trees/project.h"
#include "helpers/trees/flush.h"

typedef struct {
    int source;
    int target;  /* an empty folder, unless it amends */
    int index;   /* to be written; -1 for none */
    int earlier; /* an earlier layer of the same tree; -1 for none */
    int earlier_index;
    bool on_top;      /* holds only what differs from the earlier one, to lie on it; otherwise it links to its files */
    Project *project; /* for a user's project, without what it hides. NULL for an exact copy of a raw layer, by root. */
    Flush *flush;     /* is given each file and folder; may be NULL */
    bool amends;      /* the target is a whole copy already, which earlier_index describes, and is brought up to date */
    gint64 since;     /* a file that has changed after this time is not taken to stay as it is; 0 for now */

    /* Results. */
    guint64 files;
    guint64 copied;
    GPtrArray *hidden;
    GPtrArray *redacted; /* copied without their logins */
    GPtrArray *unreadable;
} Copy;

bool copy_run(Copy *copy, GError **error);
