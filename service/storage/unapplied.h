/* Whether a sandbox has work that its project doesn't, which keeps it from being removed. The caller holds its lock. */
#pragma once

#include "service/model/sandbox.h"

/* Fails if the sandbox alone has a file of the project's, such as a script in .husky. */
bool direct_check_applied(Sandbox *sandbox, GError **error);
/* Fails if removing the sandbox would lose a change or a commit, or if that can't be known. */
bool review_check_applied(Sandbox *sandbox, GError **error);
