/* Takes the credentials out of an agent's settings. */
#pragma once

#include "cli/import/json.h"

/* Whether that text is a credential, by its form or by the name that it is stored under. A reference to a variable is
 * none. name may be NULL. */
bool setting_is_credential(const char *name, const char *text);
/* Removes each, and adds its dotted key to removed. */
void settings_redact(json_object *settings, GPtrArray *removed);
