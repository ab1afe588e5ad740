/* Every verb of sandboxctl, grouped by task. The parser, the help and the completion all read this table. */
#pragma once

#include "cli/arguments.h"

typedef struct {
    const char *title;
    const Verb *verbs; /* up to one without a name */
} VerbGroup;

/* In the order of --help, up to one without a title. */
extern const VerbGroup verb_groups[];

/* NULL if there is none of that name. */
const Verb *verb_find(const char *name);
/* The names of all verbs. */
GPtrArray *verbs_list(void);
