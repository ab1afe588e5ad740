/* What goes to the trash, in words for one line: "2 changed files ('a.c', 'b.c'), 1 snapshot, its home". */
#pragma once

#include "service/model/sandbox.h"

/* It waits, and the caller holds the lock. */
char *holds_of_sandbox(Sandbox *sandbox);
/* From a discard's result. NULL if that dropped nothing. */
char *holds_of_discard(GVariant *result, bool with_commits);
