/* Gathers files of the user's home, to be copied into a sandbox's, and keeps their credentials out. Call it as the
 * user. helpers/files/furnish.c writes them. */
#pragma once

#include "common/base/dict.h"

typedef struct Gathering {
    /* The real path; NULL if a sandbox may have shaped the way to it. */
    char *(*trace)(const struct Gathering *gathering, const char *path);
    /* Whether the policy keeps it out. May be NULL. */
    bool (*is_barred)(const struct Gathering *gathering, const char *real);
    const void *data; /* for those two */
    const char *home;
    GPtrArray *shared; /* the paths that are the host's own inside, where writing would change the user's real files */
    /* Settings, which may be links, and lose their credentials. Otherwise they are an agent's instructions, and one
     * that looks like settings or has a key is left out. Their scripts lose credentials too. */
    bool dotfiles;

    /* Results, which start out zeroed. */
    GPtrArray *files;
    GPtrArray *roots;
    GPtrArray *remarks; /* a few lines on what was left out */
    size_t size;
    unsigned entries;
    unsigned left_out;
} Gathering;

void gathering_run(Gathering *gathering, const char *const *paths);
/* The floating request for `sandbox-files furnish`. */
GVariant *gathering_describe(const Gathering *gathering);
void gathering_clear(Gathering *gathering);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Gathering, gathering_clear)
