/* Where two stacks of layers can differ at all. Only names are read from the raw layers, by root: what really changed
 * is then found in the merged views. */
#pragma once

#include "common/base/dict.h"

typedef struct {
    GHashTable *children; /* by name; NULL if nothing is known below */
    bool deep;            /* anything below may differ */
    bool moved;           /* a folder from a lower layer has been renamed to here */
    guint64 files;        /* those written at or below it */
} Hint;

/* The views are as for overlay_open(). */
Hint *hints_collect(GVariant *one, GVariant *other, GError **error);
/* NULL if it has no such child. */
const Hint *hint_get(const Hint *hint, const char *name);
void hint_free(Hint *hint);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Hint, hint_free)
