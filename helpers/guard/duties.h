/* What the guard does when the daemon asks, and between its requests. Each handler fills in the reply. */
#pragma once

#include "common/protocol/wire.h"

/* Returns the descriptor that is readable when duties_tend() has something to do; -1 on failure. */
int duties_begin(Wire *request, Wire *reply, GError **error);
/* Catches up with everything, and says what the daemon must mount, and what the owner must be told. */
bool duties_settle(Wire *request, Wire *reply, GError **error);
bool duties_serve(Wire *request, Wire *reply, GError **error);
/* Takes the file for a COVER_COPY. */
bool duties_fill(Wire *request, Wire *reply, GError **error);
bool duties_confirm(Wire *request, Wire *reply, GError **error);
bool duties_release(Wire *request, Wire *reply, GError **error);
/* Fails unless a standby is as a start would make it now. */
bool duties_claim(Wire *request, Wire *reply, GError **error);
/* Whether it guards a standby that is yet to be claimed. Until then it changes nothing on the host. */
bool duties_stand_by(void);

/* Returns when it must be called again. */
gint64 duties_tend(void);
bool duties_want_covers(void);
bool duties_are_too_many(void);
/* The last look, when the sandbox has stopped. */
void duties_end(void);
