/* What outlasts the daemon: a folder for each sandbox, with its record and its private home. These wait, in a fiber. */
#pragma once

#include "service/model/sandbox.h"

bool store_init(GError **error);
/* Adds every stored sandbox to the set, as stopped, new or damaged. */
void store_load(void);
/* Adds one whose record can't be used. */
Sandbox *store_join_damaged(uid_t owner, const char *id, const char *why);
/* For a sandbox's folder wherever it lies. Reading doesn't wait. */
Record *store_read_record(const char *folder, GError **error);
bool store_write_record(const char *folder, const Record *record, GError **error);
bool store_create(Sandbox *sandbox, GError **error);
/* For a throwaway that is made ahead. Until store_claim(), which doesn't wait, the next daemon would delete it. */
bool store_create_unclaimed(Sandbox *sandbox, GError **error);
bool store_claim(const Sandbox *sandbox);
bool store_save(Sandbox *sandbox, GError **error);
/* Saves, or else makes before the record again. */
bool store_commit(Sandbox *sandbox, const Record *before, GError **error);
/* For figures that change often: saves within half a minute, or when the daemon is stopped. It doesn't wait. */
void store_save_soon(Sandbox *sandbox);
/* Waits until the renames in the sandbox's folder are on disk. */
bool store_sync(const Sandbox *sandbox, GError **error);
/* Moves a folder, if it exists, to the deletion queue. It is one rename, so a crash never leaves half of one. */
bool store_throw_away(const char *path, GError **error);
/* What another fiber is deleting is not waited for. */
void store_delete_queued(void);
bool store_is_deleting(void);
