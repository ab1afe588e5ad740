/* Makes a container trust the sandbox's certificate authority, and leaves no trace of that in its image.
 *
 * Variables lead programs to files in FOLDER_INSIDE. To cover the image's own list instead would break every package
 * that replaces it. */
#pragma once

#include "helpers/engine/bundle.h"

/* config is the config.json in bundle, and folder is from bundle_add_folder(). */
bool authority_add_to_container(json_object *config, const char *bundle, const char *folder, GError **error);
/* For a further process in such a container. */
void authority_add_to_process(json_object *process);
