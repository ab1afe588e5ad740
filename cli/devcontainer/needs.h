/* Guesses the network rules that scripts need, from the addresses and package managers that they name. A person then
 * agrees to the rules, or doesn't. */
#pragma once

#include "cli/import/devcontainer/devcontainer.h"

void needs_add_script(GPtrArray *rules, const char *text);
/* For a translated container's commands, the scripts that they call, and the project's kind. With Compose, also for
 * pulling and building its images. */
GPtrArray *needs_of_commands(const Container *container);
/* The text of a folder's files whose names match, less those that lead out of the project. */
GString *folder_read_texts(const char *project, const char *folder, const char *pattern);
