/* The service process.Process: commands and terminals. */
#pragma once

#include "helpers/serve/rpc.h"

/* Up to one without a path. */
extern const Method process_methods[];
