/* The system call filter that init, and so every command, runs under. */
#pragma once

#include "common/util.h"

bool syscalls_restrict(GError **error);
