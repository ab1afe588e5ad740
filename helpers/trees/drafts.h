/* A file must be on the disk before it takes the place of the user's, and a sync for each is slow. So replacements are
 * written ahead, with no name, and a batch of them is synced at once. */
#pragma once

#include "common/trees/node.h"

typedef struct Drafts Drafts;

/* top is the tree's, and stays open. NULL if its file system can't sync a batch. */
Drafts *drafts_new(int top);
/* Whether a batch of that many files and bytes can take another. */
bool drafts_have_room(unsigned files, size_t bytes);
/* Writes a small file for that folder, if it can. This and drafts_take() are safe in any thread. */
void drafts_add(Drafts *drafts, int folder, const Node *node);
/* Waits until the batch is on the disk. */
bool drafts_sync(Drafts *drafts, GError **error);
/* For swap_draft_unnamed(). -1 if the node has no draft. */
int drafts_take(Drafts *drafts, const Node *node);
void drafts_free(Drafts *drafts);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Drafts, drafts_free)
