/* Tells whether a running sandbox has changed a tree, in a time that doesn't grow with the tree. It errs only towards
 * "it has". This needs root.
 *
 * inotify watches every folder of the raw layer, where an overlay's copy-up shows. It also watches each through the
 * sandbox's overlay, since older kernels report a write only there. A write through a mapping or by AIO has no event,
 * but its file is either closed later, which has one, or is still open: see open-files.h. */
#pragma once

#include "common/base/util.h"

typedef struct Watch Watch;

/* root is the sandbox's. overlay is the path inside at which raw is the upper layer, or NULL if raw is mounted as it
 * is. since, in microseconds, is a time when no system call of the sandbox was under way. Both folders stay open. */
Watch *watch_begin(int raw, int root, const char *overlay, gint64 since);
/* Whether the tree is certainly as it was when watch_begin() returned. The sandbox must be frozen. */
bool watch_is_quiet(const Watch *watch);
void watch_free(Watch *watch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Watch, watch_free)
