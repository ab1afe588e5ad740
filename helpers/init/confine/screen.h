/* Init's part in the screen, which common/system/screen.h describes: it judges the opens. A program that opens a marked
 * file waits for that, so init itself opens none once it has marked a mount. */
#pragma once

#include "common/protocol/isolation.h"
#include "common/protocol/wire.h"
#include "common/system/screen.h"

/* These need root's privileges. The first may be called twice. */
bool screen_open(GError **error);
bool screen_add(int mount, ScreenKind kind, uid_t owner, GError **error);
void screen_begin(GVariant *plan, GVariant *user, bool nested, Isolation isolation);

/* Gives the daemon the queue, for a mount that it adds later. */
bool screen_lend(Wire *request, Wire *reply, GError **error);
void screen_want(void);
void screen_dispatch(void);
