/* A user's layers: frozen trees that sandboxes, snapshots, pins and the trash share, and that go when nothing names
 * them. */
#pragma once

#include "service/storage/trash-store.h"

char *layer_path(uid_t owner, const char *name);
char *layer_name_new(void);

/* Nothing of the user's is collected while this is held, so a layer is safe until a stored record names it. */
typedef struct LayerHold LayerHold;
LayerHold *layers_hold(uid_t owner);
void layers_release(LayerHold *hold);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LayerHold, layers_release)
/* Deletes what is unused, now or when the last hold ends. */
void layers_collect(uid_t owner);
void layers_collect_all(void);
GStrv layers_named_by(const Record *record);
/* Their paths. */
GPtrArray *layers_kept_only_by(const TrashEntry *entry);
/* Notes the layers of an entry that has left the trash. names may be NULL. */
void layers_give_up(uid_t owner, const char *const *names);
/* The paths of those among them that only a hold keeps. They count as free, or more of the trash would go. */
GPtrArray *layers_leaving(uid_t owner);
/* Waits until the layers are on disk. */
bool layers_sync(uid_t owner, GError **error);

/* A pin names "layers" under a key, and keeps them until "expires", in Unix seconds. After that it is still found for
 * as long as something else uses them. NULL if there is none. */
GVariant *pin_get(uid_t owner, const char *key);
/* Sorted. */
GPtrArray *pin_keys(uid_t owner);
/* Sinks pin, which is NULL to take it away. Its layers must be on the disk. */
bool pin_set(uid_t owner, const char *key, GVariant *pin, GError **error);
#define PIN_FOREVER G_MAXUINT64
