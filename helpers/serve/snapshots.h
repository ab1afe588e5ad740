/* A snapshot outlasts its sandbox, so it is a fork that stays stopped. It has files, and no processes. */
#pragma once

#include "helpers/serve/box.h"
#include "helpers/serve/message.h"

#define LABEL_SOURCE LABEL_PREFIX "source"
#define LABEL_ALIAS LABEL_PREFIX "alias"

/* name may be NULL. Returns the snapshot's description. */
GVariant *snapshot_take(const Box *box, const char *name, GError **error);
/* Sets found to the snapshot with that ID, or the latest with that name, if there is one. */
bool snapshot_find(const char *id, GVariant **found, GError **error);
json_object *snapshot_describe(GVariant *snapshot);
