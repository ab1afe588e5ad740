/* Reads the entries in one class of a user's overflow files, oldest first, while the daemon appends and rotates. */
#pragma once

#include "common/protocol/overflow.h"

#include <json.h>

typedef struct {
    uid_t user;
    AuditClass class;
    GPtrArray *needles; /* what a line must hold */
    FILE *part;         /* NULL until there is one */
} OverflowReader;

/* matches are NAME=VALUE, as for the journal. */
void overflow_reader_init(OverflowReader *reader, uid_t user, AuditClass class, char **matches);
void overflow_reader_clear(OverflowReader *reader);
/* The journal's fields of the next entry that matches. NULL if there is none for now. */
json_object *overflow_reader_next(OverflowReader *reader);
