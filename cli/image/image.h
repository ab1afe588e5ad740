/* The verb image: import, pull, build, list and rm. */
#pragma once

#include "cli/arguments.h"

int verb_image(const Arguments *arguments, GError **error);
