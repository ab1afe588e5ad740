/* Where two stacks of layers can differ at all. Only names are read from the raw layers, by root: what really changed
 * is then found in the merged views. A hint gets its children when they are first asked for, so a large folder that
 * nobody looks into costs little. */
#pragma once

#include "common/base/dict.h"

typedef struct {
    bool deep;         /* anything below may differ */
    bool moved;        /* a folder from a lower layer has been renamed to here */
    bool filled;       /* it has children */
    bool may_hold_git; /* see listing.h */

    /* Private. */
    bool is_file;         /* in some layer */
    GPtrArray *folders;   /* the Listed that the layers have here; may be NULL */
    GHashTable *children; /* by name */
    GPtrArray *listings;  /* the top one owns them */
} Hint;

/* The views are as for overlay_open(), and within as for listing_read(). */
Hint *hints_collect(GVariant *one, GVariant *other, int within, GError **error);
/* NULL if it has no such child. */
Hint *hint_get(Hint *hint, const char *name);
/* Its children's names, in no order. Free only the list. */
GList *hint_names(Hint *hint);
/* How many files were written at or below it. */
guint64 hint_files(Hint *hint);
void hint_free(Hint *hint);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Hint, hint_free)
