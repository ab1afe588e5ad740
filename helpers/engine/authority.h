/* Makes a container trust the sandbox's certificate authority, and leaves no trace of that in its image.
 *
 * The files lie below /dev, which is a tmpfs, so that no layer gets a mount point. Variables lead programs there. To
 * cover the image's own list instead would break every package that replaces it. */
#pragma once

#include "common/base/util.h"

#include <json.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

/* config is a container's config.json, and bundle the folder that it is in, which takes the files too. */
bool authority_add_to_container(json_object *config, const char *bundle, GError **error);
/* For a further process in such a container. */
void authority_add_to_process(json_object *process);
