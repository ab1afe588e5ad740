/* Works out how a sandbox sees the host's /usr and /opt. Call it as the user. */
#pragma once

#include "common/system/homes.h"

typedef struct {
    GPtrArray *points; /* each mount that it gets, by the folder at which that begins */
    GPtrArray *blanks; /* folders that are empty inside, but for the mounts in them */
} SystemView;

/* taken has the paths at which the sandbox has other mounts. */
SystemView system_view_new(GPtrArray *table, const Homes *homes, const char *const *taken);
void system_view_clear(SystemView *view);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SystemView, system_view_clear)
