/* Detached overlay mounts of a user's layers. These need root. */
#pragma once

#include "common/base/dict.h"

/* view has "store", the folder of the layers, and "layers", their names from the bottom up. It may have "upper", a
 * folder with the changes on top, in "data", and the overlay's own files in "work". A read-only mount takes that as
 * one more layer, so nothing must write to it meanwhile. Each returns -1 on failure. */
int overlay_open(GVariant *view, bool writable, GError **error);
/* A writable one whose changes are stored through an ID map. */
int overlay_open_mapped(GVariant *view, int id_map, GError **error);
/* Makes view's "upper" if it is missing. Its top folder takes its owner and mode from the layers. */
bool overlay_prepare(GVariant *view, GError **error);
/* A writable mount over any open folder. With disposable, nothing is ever written out to the disk on purpose. */
int overlay_cover(int lower, const char *upper, bool disposable, GError **error);
