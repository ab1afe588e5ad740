/* Trust in a dev container. A sandbox can write to its files, so what the user agrees to is the list of what they lead
 * to. The list is remembered, and a line that is not on it needs agreement again. */
#pragma once

#include "common/base/util.h"

typedef struct {
    char *path;
    GPtrArray *agreed;
    bool is_given; /* --yes */
} Consent;

bool consent_open(Consent *consent, const char *id, bool is_given, GError **error);
/* Unless every line has been agreed to, it shows the lines and the notes under the title, and asks. */
bool consent_ask(Consent *consent, const char *title, GPtrArray *lines, GPtrArray *notes, GError **error);
void consent_clear(Consent *consent);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Consent, consent_clear)
