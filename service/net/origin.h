/* The program behind a connection or a lookup. The kernel marks each socket with the program that made it, and the
 * gateway and init pass that mark on in their reports. */
#pragma once

#include "service/model/sandbox.h"

typedef struct {
    char *file; /* NULL if the program is not known */
    guint64 id; /* 0 likewise, and for several runs of that file */
} Origin;

Origin origin_find(Sandbox *sandbox, GVariant *report);
void origin_clear(Origin *origin);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Origin, origin_clear)

/* The file's name without its folder; NULL if it is not known. */
char *origin_name(const Origin *origin);
/* " for curl", or nothing: for a message. */
char *origin_phrase(const Origin *origin);
/* A floating copy of an entry's fields, with "program" and "program-id" where they are known. Sinks fields. */
GVariant *origin_add_fields(const Origin *origin, GVariant *fields);
