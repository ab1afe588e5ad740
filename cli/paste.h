/* Hands the image on the user's clipboard to an agent, when the user presses the paste key. Only that key reads the
 * clipboard: nothing that comes from the sandbox does. */
#pragma once

#include "common/base/util.h"

/* From then on, the key counts. kind is one of PASTE_KINDS, or NULL for a command that takes no image. */
void paste_enable(GVariant *sandbox, const char *kind);
/* For what one read of the keyboard gave. If that is the key, it sends the image first. Returns what to type in the
 * key's place, or NULL. It may be called on any thread. */
char *paste_attend(const char *keys, size_t size);
