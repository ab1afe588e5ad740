/* The paths that the owner hears of when a command ends. Call these with the watch's lock. */
#pragma once

#include "common/base/dict.h"

typedef enum {
    NOTE_HIDDEN,   /* the sandbox was refused it */
    NOTE_STALE,    /* its git has moved to another version of it, and can't write it */
    NOTE_WORKTREE, /* the "gitdir" file of a worktree that it has made */
    NOTE_KINDS,
} NoteKind;

void note_add(NoteKind kind, const char *path);
/* A floating dictionary of lists: "hidden", "stale", and "unshared" for the new worktrees that the host can't see. */
GVariant *notes_take(void);
