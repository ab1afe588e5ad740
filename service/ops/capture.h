/* Turns a sandbox's trees, as they are now, into layers that snapshots, forks and templates can start from. The caller
 * holds the sandbox's lock and a LayerHold. */
#pragma once

#include "service/model/sandbox.h"

/* Its trees, or only its home and root, as they are now, each wholly in layers that are on disk. The caller holds the
 * lock. */
GPtrArray *trees_capture(Sandbox *sandbox, bool only_own, GError **error);
/* All of them, a copy of a directly shared workspace, and the memory of the same instant. The sandbox must run. */
GPtrArray *machine_capture(Sandbox *sandbox, const Caller *caller, Memory **memory, GPtrArray *notices, GError **error);
/* Only a reviewed workspace and its repository. */
GPtrArray *trees_capture_project(Sandbox *sandbox, GError **error);
/* The same for new sandboxes to start from: the home's "layers", and any "image", with the root as its "seed". */
GVariant *seed_capture(Sandbox *sandbox, GError **error);
