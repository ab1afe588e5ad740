/* The calls of the service filesystem.Filesystem that describe, make, move and delete files and folders. */
#pragma once

#include "helpers/serve/rpc.h"

/* Up to one without a path. */
extern const Method entry_methods[];
