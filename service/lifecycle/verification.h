/* Keeps the result of `verify` in the sandbox that was verified. */
#pragma once

#include "service/model/sandbox.h"

/* A command has ended. If that was a verifier's first, its parent keeps the result. */
void verification_note(const Sandbox *sandbox, guint64 process, const char *command, guint64 status);
