/* A repository's settings in two halves: those that reach the host, and those that are the sandbox's own.
 *
 * The second half is a list of overrides: a dictionary from a key to all of its values, which may be none. */
#pragma once

#include "common/base/dict.h"

/* Whether it can neither run a program nor redirect a credential. file is the config's absolute path. */
bool setting_is_safe(const char *file, const char *key, const char *value);
/* Whether its value may name a program or another file of settings. */
bool setting_names_file(const char *key);

/* What the sandbox sees: the host's settings without logins, and then its overrides. NULL if they are malformed. */
GString *settings_view(const GString *host, GVariant *overrides);
/* Takes in a text that the sandbox wrote over its view: changes host and *overrides. False if it is malformed. */
bool settings_absorb(const char *file, const GString *written, GString *host, GVariant **overrides);
bool settings_override(GString *text, GVariant *overrides);
