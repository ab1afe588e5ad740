/* Installs features, in their order. */
#pragma once

#include "cli/devcontainer/features.h"
#include "cli/image/builder.h"

/* On top of the image with that ID, in the builder. Returns the new image's ID. */
char *features_build(Container *container, GPtrArray *features, const Builder *builder, const char *id, GError **error);
/* With Compose, Docker makes the container, so the sandbox installs them there. Their files are kept in folder. */
bool features_add_to_template(Container *container, GPtrArray *features, const char *folder, GError **error);
