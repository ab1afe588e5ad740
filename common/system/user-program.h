/* Running a program for its output, from a job that has become the owner. */
#pragma once

#include "common/base/util.h"

/* Runs it in /, in the user's own slice. NULL if it fails. */
GString *user_program_run(const char *const *argv, const char *const *env);
