/* Putting things in the trash, listing it and emptying it. */
#pragma once

#include "service/model/request.h"
#include "service/storage/trash-store.h"

/* The caller holds the sandbox's lock for these. After the first two, it calls trash_care_now(). */

/* Keeps a snapshot that the sandbox is about to lose. */
bool trash_put_snapshot(Sandbox *sandbox, const Snapshot *snapshot, const Caller *caller, GError **error);
/* review_discard(), after the changes have been put in the trash, unless the request has "purge". */
GVariant *trash_discard(Sandbox *sandbox, const Request *request, GError **error);

/* Floating; NULL if the owner has no such entry. */
GVariant *trash_describe(uid_t owner, const char *id);
/* A floating aa{sv}, oldest first. With an id, it has that entry at most, and doesn't wait to measure it. */
GVariant *trash_list(uid_t owner, const char *id);
/* The entries of that name, or else the one with that ID, oldest first. NULL if there is none. */
GPtrArray *trash_named(uid_t owner, const char *name, GError **error);
/* An empty name stands for all. */
bool trash_empty(uid_t owner, const char *name, GError **error);
