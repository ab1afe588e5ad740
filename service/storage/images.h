/* A user's images. Each is one layer under a pin, and a dictionary of:
 *   name (s), digest (s), digests (as: every one that it has been verified to have), layers (as),
 *   env (aay), shell (s: /bin/bash or /bin/sh), apt (as: allow rules for its apt sources),
 *   user, workdir and devcontainer (s: its config's User, WorkingDir and label devcontainer.metadata, if it has them),
 *   size (t), files (t), created (t) and expires (t). */
#pragma once

#include "common/base/dict.h"

/* By name, or for NAME@sha256:... and sha256:..., by digest alone. The error says how to get it. */
GVariant *image_find(uid_t owner, const char *reference, GError **error);

/* The rest is for the store itself. */

/* Pins the image under its name, in place of any other. The caller holds the layers, and has synced them. */
bool image_store(uid_t owner, GVariant *image, GError **error);
/* The layers that still have an image of that digest, as "as"; NULL if none do. */
GVariant *image_layers_find(uid_t owner, const char *digest);
bool image_remove(uid_t owner, const char *name, GError **error);
/* What a client is told, as a floating a{sv} and aa{sv}. */
GVariant *image_describe(GVariant *image);
GVariant *images_describe(uid_t owner);
