/* Short commands that prepare a sandbox for an agent. What they print is untrusted. */
#pragma once

#include "common/base/dict.h"

/* Returns its stdout, or fails unless it exits with 0. env and input may be NULL; input is sent in serialised form. */
GString *inside_run(GVariant *sandbox, const char *const *argv, GPtrArray *env, GVariant *input, GError **error);
/* Whether `test FLAG PATH` holds there. */
bool inside_test(GVariant *sandbox, const char *flag, const char *path);
/* The variables that a command gets. */
GPtrArray *inside_environment(GVariant *sandbox, GError **error);
/* NULL if it is unset or empty. */
const char *variable_get(GPtrArray *env, const char *name);
/* The paths that are the host's own there. */
GPtrArray *inside_list_shared(GVariant *sandbox);
