/* Diff, apply and discard for a directly shared workspace. Its files are in the project already, so all that can be
 * applied or discarded is what the sandbox has kept private: git's hooks and risky settings. The caller holds the
 * sandbox's lock. */
#pragma once

#include "service/model/request.h"

GVariant *direct_diff(Sandbox *sandbox, const Request *request, Fds *fds, GError **error);
GVariant *direct_apply(Sandbox *sandbox, const Request *request, GError **error);
GVariant *direct_discard(Sandbox *sandbox, const Request *request, GError **error);
