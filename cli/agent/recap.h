/* The few lines on what an agent did, which follow its run. */
#pragma once

#include "common/base/dict.h"

typedef struct {
    GVariant *sandbox;
    gint64 began;
    GVariant *before; /* the diff of a reviewed workspace that was used earlier */
    guint64 checkpoint;
} Recap;

/* Call it just before the agent starts. */
void recap_begin(Recap *recap, GVariant *sandbox, bool is_new);
/* Prints nothing if the command still runs. From here on, Ctrl-C is ignored. If this takes too long,
 * or nobody reads it, the program exits with status. */
void recap_print(const Recap *recap, guint64 process, int status);
void recap_clear(Recap *recap);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Recap, recap_clear)
