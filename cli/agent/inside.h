/* Short commands that prepare a sandbox for an agent. What they print is untrusted. */
#pragma once

#include "common/base/dict.h"

/* The first words of a script of ours, and how the log gives them. By these, a report tells it from a user's command.
 */
#define HELPER_SHELL "/bin/sh", "-c", "--"
#define HELPER_MARK ": sandboxctl; "
#define HELPER_SCRIPT(script) HELPER_SHELL, (HELPER_MARK script)
#define HELPER_SCRIPT_LOGGED "/bin/sh -c -- '" HELPER_MARK
#define HELPER_ENV "/usr/bin/env"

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
