/* Writes changes into a tree, through no link, each file by a rename. Doing it again finishes what was interrupted. */
#pragma once

#include "trees/compare.h"

typedef enum {
    STEPS_BACKWARD = 1, /* from new to old */
    STEPS_FORCE = 2,    /* over whatever is there, for a tree that is not the user's */
} StepFlags;

/* Changes that are held are passed over. Without force, a path that has been changed by somebody else meanwhile is
 * left alone, and added to skipped. */
bool steps_play(GPtrArray *steps, int top, StepFlags flags, GPtrArray *skipped, GError **error);

/* The steps with both their sides, so that they can be finished or undone later. It is on disk when this returns. */
bool journal_write(GPtrArray *steps, int fd, GError **error);
GPtrArray *journal_read(int fd, GError **error);
