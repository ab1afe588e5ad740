/* Relays between our streams and a command's, until the command ends. */
#pragma once

#include "common/base/dict.h"

/* Adds the terminal's part to the options of Exec, and sinks them. With persistent, a command that takes the keyboard
 * outlives us, and Ctrl-\ detaches from it. */
GVariant *session_options(GVariant *options, bool persistent);
/* For a command that has turned out not to be persistent. */
void session_forbid_detaching(void);
/* For attaching to a persistent command. False unless we are on a terminal. */
bool session_take_keyboard(void);
/* Lets commands write to the terminal's clipboard. */
void session_permit_clipboard(bool permitted);
/* Takes the descriptors of Exec's or Attach's reply, and returns the command's exit status, or 0 after detaching.
 * Without its stdin we only watch, and signals are our own. At the end it prints the notes. */
int session_run(GVariant *process, Fds *fds, GVariant *sandbox, GError **error);

/* Something else to attend to while the command runs. attend returns false once it wants no more input. */
typedef struct SessionAside {
    int fd;
    bool (*attend)(struct SessionAside *aside);
} SessionAside;
extern SessionAside *session_aside;
/* For attend. Until session_continue(), the command neither draws on the terminal nor hears the keyboard. Returns
 * whether there is a keyboard for session_confirm(). */
bool session_interrupt(void);
/* Only a typed "yes" agrees. */
bool session_confirm(const char *question);
void session_continue(void);
