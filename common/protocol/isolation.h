/* The wall between a sandbox and the host. */
#pragma once

#include "common/base/dict.h"

/* Weakest first. Another may come between them, so only their names are stored or sent. */
typedef enum {
    ISOLATION_NAMESPACES,
    ISOLATION_GVISOR,
    ISOLATION_VM,
} Isolation;

#define ISOLATION_NAMES STRV("namespaces", "gvisor", "vm")

/* Leaves isolation as it is if that fails. */
bool isolation_parse(const char *text, Isolation *isolation, GError **error);
/* By the extras of a start, which have a dictionary under the name of any wall but the default. */
Isolation isolation_of_extras(GVariant *extras);
