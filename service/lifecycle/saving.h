/* Saves a running virtual machine's memory, for a snapshot or a suspend. The caller holds the sandbox's lock and a
 * LayerHold. All but the first wait. */
#pragma once

#include "service/backend/backend.h"

typedef struct {
    bool unasked; /* so it may take only room that is to spare. The rest starts out zeroed. */
    FiberLock *claim;
    Sandbox *sandbox;
    Wire *saved;
    guint64 own_room;
    guint64 user_room;
    Subtask copying;
    Memory *memory;
    GError *failure;
} Saving;

/* Whether it runs, on a back end and a machine that can do it. */
bool saving_check(const Sandbox *sandbox, GError **error);
/* Stops the machine, and begins the copy. Until saving_proceed(), the sandbox's trees stay as they are. */
bool saving_begin(Saving *saving, Sandbox *sandbox, GError **error);
/* Waits for the copy, which is then not yet on the disk. notices may be NULL. */
Memory *saving_finish(Saving *saving, GPtrArray *notices, GError **error);
void saving_proceed(Sandbox *sandbox);

/* For a sandbox that has no runtime: its saved commands count as killed, and its next start is a boot. */
void memory_give_up(Sandbox *sandbox);
