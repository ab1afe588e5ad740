/* --devcontainer: finds the project's file, asks for trust, provides the image, and writes a template to start from. */
#pragma once

#include "cli/arguments.h"

/* Returns the sandbox, which is resumed if it exists. */
GVariant *devcontainer_start(const Arguments *arguments, GError **error);
/* Returns the image. name may be NULL, for the one that `policy import` writes in Image=. */
GVariant *devcontainer_build(const Arguments *arguments, const char *name, GError **error);
/* The command for a shell in the sandbox's Compose service; NULL if it has none. */
char **devcontainer_shell(GVariant *sandbox);
