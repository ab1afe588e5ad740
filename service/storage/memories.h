/* Saved virtual machines on the disk. Each is a layer with MEMORY_PARTS, so forks share it, and it goes when nothing
 * names it. */
#pragma once

#include "common/protocol/wire.h"
#include "service/model/sandbox.h"

/* Copies what a back end's hold() gave into a new layer of at most room bytes, which is not yet on the disk. With it go
 * the sandbox's stand-ins and its authority, which its programs remember. It waits. The caller has a LayerHold. */
Memory *memory_keep(Sandbox *sandbox, Wire *saved, guint64 room, GError **error);
/* Its MEMORY_PARTS, read-only. */
Wire *memory_open(uid_t owner, const Memory *memory, GError **error);
/* Deletes a suspended sandbox's memory if that is dispensable. The caller holds its lock. Both wait. */
bool memory_shed(Sandbox *sandbox);
/* The same for all of an owner's that aren't busy, when space is short. */
bool memories_shed(uid_t owner);
/* Gives a suspended sandbox its stand-ins and authority again. Its run folder must exist. It waits. */
bool memory_restore_companions(const Sandbox *sandbox, GError **error);
