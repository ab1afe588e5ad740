/* Units that no record accounts for: those of a warm sandbox or a standby, and of a throwaway that has been removed. A
 * mark in the run folder tells a later daemon that they hold nobody's work. */
#pragma once

#include "service/model/sandbox.h"

#define ORPHAN_WARM "warm"
#define ORPHAN_ENDING "ending"
#define ORPHAN_STANDBY "standby"
#define ORPHAN_KINDS ORPHAN_WARM, ORPHAN_STANDBY, ORPHAN_ENDING

bool orphan_mark(const Sandbox *sandbox, const char *kind);
void orphan_unmark(const Sandbox *sandbox, const char *kind);
/* Stops the units. It waits. */
void orphan_stop(Sandbox *sandbox);
/* Blank sandboxes for the marks that an earlier daemon left. */
GPtrArray *orphans_find(void);
