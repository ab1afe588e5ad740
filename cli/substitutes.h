/* A sandbox keeps the PATH that it was made with, and the user's may have changed since, as by `nvm use`. This tells
 * the user when a name then runs another program inside than in their shell. */
#pragma once

#include "common/base/dict.h"

/* sandbox has "search-path", unless it has an image. Without a command, it looks at the programs of each new folder. */
void substitutes_tell(GVariant *sandbox, char **command);
