/* Packs a stopped sandbox's home into one file, and brings it back.
 * Whatever a crash interrupts, one rule tells the truth: if the folder "home" exists it is the home, and otherwise
 * the archive is. Each appears by a rename, only once it is complete and on disk. */
#pragma once

#include "service/model/sandbox.h"

bool sandbox_archive_locked(Sandbox *sandbox, const Caller *caller, GError **error);
/* Does nothing unless it is archived. */
bool sandbox_restore_locked(Sandbox *sandbox, GError **error);
/* Each begins an operation and returns, or joins the same one that is under way. */
bool archive_begin(Sandbox *sandbox, const Caller *caller, GError **error);
bool restore_begin(Sandbox *sandbox, GError **error);
/* Cancels an archive under way, for a request that would only undo it. */
void archive_interrupt(Sandbox *sandbox);
/* After a restart: clears away what an interrupted operation left, and says whether the sandbox is archived. */
bool archive_reconcile(const Sandbox *sandbox);
