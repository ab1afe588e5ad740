/* Writes tars over each other at /, as an image's layers. The process is confined there, so the kernel itself keeps
 * every link inside the image. */
#pragma once

#include "helpers/images/stream.h"

/* What the tars so far have used. What a later one deletes is not given back. */
typedef struct {
    guint64 room; /* what the policy leaves the user */
    guint64 size;
    guint64 files;
    GHashTable *left_out; /* the paths of devices, FIFOs and sockets; it starts out NULL */
} Tally;

void tally_clear(Tally *tally);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Tally, tally_clear)

/* Without a digest to check it by, a tar must have its end marker. */
bool unpack_tar(Stream *stream, bool needs_end, Tally *tally, GError **error);
/* Empties /. */
bool unpack_clear(GError **error);
