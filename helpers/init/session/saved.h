/* The session's commands, as they are saved with a virtual machine. Clients can't be saved, so every command goes on in
 * the background. */
#pragma once

#include "common/base/dict.h"

/* A floating aa{sv}. */
GVariant *session_save(void);
/* The daemon's descriptions of those that it will have to record the end of, as a floating aa{sv}. */
GVariant *session_describe_saved(void);
/* The spawner must know them already. */
bool session_restore(GPtrArray *saved, GError **error);
/* The commands will go on under another init. Their clients are told so, and no exit is reported. */
void session_leave(void);
