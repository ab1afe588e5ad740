/* Which of a sandbox's shared folders its guard looks after. */
#pragma once

#include "service/model/sandbox.h"

/* Dictionaries of "path", "writable" and "covered"; none if it needs no guard. */
GPtrArray *guard_roots(const Sandbox *sandbox);
