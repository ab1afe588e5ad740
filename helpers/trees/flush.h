/* Gets a copy onto the disk while it is being made. A few files are synced one by one, so that they don't wait for
 * other programs' writes. For many, a thread keeps syncing the whole file system. */
#pragma once

#include "common/base/util.h"

typedef struct Flush Flush;

/* folder is on the copy's file system, and stays open. */
Flush *flush_new(int folder);
/* For each file and folder, once it is complete. flush may be NULL. */
void flush_add(Flush *flush, int fd);
/* Waits until all that was added is on the disk. */
bool flush_finish(Flush *flush, GError **error);
void flush_free(Flush *flush);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Flush, flush_free)
