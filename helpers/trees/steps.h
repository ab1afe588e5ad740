/* Writes changes into a tree, through no link, each file by a rename. Doing it again finishes what was interrupted. */
#pragma once

#include "helpers/trees/journal.h"

typedef enum {
    STEPS_BACKWARD = 1, /* from new to old */
    STEPS_FORCE = 2,    /* over whatever is there, for a tree that is not the user's */
} StepFlags;

/* Changes that are held are passed over. Without force, a path that somebody else has changed meanwhile, or has open
 * for writing, is left alone and added to skipped. So is the NAME.kept of a file that was saved twice just then. */
bool steps_play(GPtrArray *steps, int top, StepFlags flags, GPtrArray *skipped, GError **error);
