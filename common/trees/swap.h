/* Replaces or removes one of the user's files while they may be saving it. No look beforehand can rule that out, so the
 * file is first exchanged for its replacement, or moved away, and what came out is checked. What nobody expected goes
 * back, or if a still newer file has its place, is kept as NAME.kept.
 *
 * These fail with errno: ESTALE if the file was changed, and ETXTBSY if a program has it open for writing. */
#pragma once

#include "common/base/util.h"

/* Of the names that a file has on its way in or out. */
#define SWAP_PREFIX ".sandboxctl-"

typedef struct {
    int folder;
    const char *path; /* its last name is in folder */
    /* Whether what has that name in folder is the expected file or its replacement, so that it is no loss. */
    bool (*is_known)(int folder, const char *name, const void *data);
    const void *data;
    bool sandboxes_frozen; /* what they have open for writing is replaced all the same */
    GPtrArray *kept;       /* receives the paths of what had to be kept under another name */
} Swap;

/* Each makes the draft, which has no name until it is whole if the file system can do that. */
bool swap_draft_file(const Swap *swap, bool (*fill)(int file, const void *data));
/* file is whole, and was made in the folder with O_TMPFILE. */
bool swap_draft_unnamed(const Swap *swap, int file);
bool swap_draft_link(const Swap *swap, const char *target);
bool swap_draft_fifo(const Swap *swap, mode_t mode);

/* Both use the draft up. The first is for a name that should be free. */
bool swap_create(const Swap *swap);
bool swap_replace(const Swap *swap);
/* Not for a folder. */
bool swap_remove(const Swap *swap);
/* Settles what a crash in one of those has left. */
bool swap_recover(const Swap *swap);

/* Renames what has that name in the folder to the first free one of PATH.kept, PATH.kept-2 and so on. */
bool swap_keep(const Swap *swap, const char *name);
/* rename(2) that fails with EEXIST instead of replacing. */
bool rename_unless_taken(int from_folder, const char *from, int to_folder, const char *to);
