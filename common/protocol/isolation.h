/* The wall between a sandbox and the host. */
#pragma once

#include "common/base/util.h"

/* Weakest first. Another may come between them, so only their names are stored or sent. */
typedef enum {
    ISOLATION_NAMESPACES,
    ISOLATION_VM,
} Isolation;

#define ISOLATION_NAMES STRV("namespaces", "vm")

/* Leaves isolation as it is if that fails. */
bool isolation_parse(const char *text, Isolation *isolation, GError **error);
