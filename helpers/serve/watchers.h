/* The calls of the service filesystem.Filesystem that watch a folder, as a stream or by polling. */
#pragma once

#include "helpers/serve/rpc.h"

/* Up to one without a path. */
extern const Method watcher_methods[];
