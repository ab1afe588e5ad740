#pragma once

#include "service/model/sandbox.h"

/* Reads the policy again. Returns once every running sandbox's network obeys it; limits and timers follow as each
 * sandbox comes free. */
bool policy_reload(uid_t caller, GError **error);
