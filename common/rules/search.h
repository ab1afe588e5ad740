/* Short names, which the host's search domains complete: wiki for wiki.corp.example. A sandbox has no search list of
 * its own, since its programs would then ask for every name in every domain. The gateway completes a name instead, and
 * the rules judge the full name. */
#pragma once

#include "common/rules/verdict.h"

typedef struct {
    char name[HOST_LIMIT + 1];
    /* Looking up the short name on the host tells no name server more than the rules let the sandbox tell it. */
    bool harmless;
} Completion;

/* The allowed names that a name may be short for, as an array of Completion. It is empty if the name counts as it is
 * written, as it does when a rule names it. It sends nothing. */
GArray *search_list_completions(const Rules *rules, const char *name);
/* The one of them that the name means on the host, or NULL. It blocks. */
char *search_complete(const char *name, const GArray *completions);

/* As verdict_for_name(), but a denial of either form of a name holds for both. alias is the short name that was
 * completed to name, or NULL. */
Verdict search_verdict(const Rules *rules, const char *name, const char *alias, guint16 port);
