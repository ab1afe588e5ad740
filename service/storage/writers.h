/* Holds still all of a user's sandboxes that can write to what a store of checkpoints covers. */
#pragma once

#include "service/storage/checkpoint-store.h"

typedef GPtrArray Writers;

/* It takes their locks, so none of them can start or resume either. The caller holds no sandbox's lock, nor the
 * store's. */
Writers *writers_freeze(const CheckpointStore *store, GError **error);
void writers_thaw(Writers *writers);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Writers, writers_thaw)
