/* Relays between our streams and a command's, until the command ends. */
#pragma once

#include "common/dict.h"

/* Adds the terminal's part to the options of Exec, and sinks them. With persistent, a command that takes the keyboard
 * outlives us, and Ctrl-\ detaches from it. */
GVariant *session_options(GVariant *options, bool persistent);
/* The same for attaching to such a command. False unless we are on a terminal. */
bool session_take_keyboard(void);
/* Takes the descriptors of Exec's or Attach's reply, and returns the command's exit status, or 0 after detaching.
 * Without its stdin we only watch, and signals are our own. At the end it prints the notes. */
int session_run(GVariant *process, Fds *fds, GVariant *sandbox, GError **error);
