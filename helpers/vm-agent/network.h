/* The guest's interfaces. Every connection through them is one of QEMU's, under the sandbox's rules. */
#pragma once

#include "common/base/util.h"

bool network_begin(const char *hostname, GError **error);
