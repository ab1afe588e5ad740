/* The screen keeps credentials and sockets out of the *automatic* shares: those that sandboxd makes without being
 * asked, such as /usr and the user's toolchain. Searching them would take longer than a start, so each file is judged
 * when the sandbox first opens it. For that, their mounts are marked in a fanotify queue, which init answers. */
#pragma once

#include "common/base/dict.h"

/* These numbers travel between programs of different releases: only append. */
typedef enum {
    SCREEN_NONE,
    SCREEN_MOUNT,
    SCREEN_OVERLAY, /* the sandbox has its own, so the mark also holds for the copies that --nested can make */
} ScreenKind;

/* Call it as root. Returns the id_map for screen_mount(), which may be -1. */
int screen_prepare(bool nested);
/* A detached, read-only view of what source refers to, without the mounts below it. No socket or FIFO in it leads
 * anywhere. -1 on failure. */
int screen_mount(int source, int id_map, ScreenKind *kind);
/* The owner must be able to read the mount. */
bool screen_mark(int queue, int mount, ScreenKind kind, uid_t owner);

typedef struct {
    const char *base; /* where the paths start in the root of whoever asks, or "" */
    char *home;
    GPtrArray *search_path; /* the folders of programs in the home */
    GPtrArray *caches;
} ScreenView;

ScreenView screen_view_new(GVariant *plan, const char *home);
void screen_view_clear(ScreenView *view);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ScreenView, screen_view_clear)

/* Whether an open file of an automatic share, at a path without links, is a credential. *final says that a change of
 * its contents would not change the answer. */
bool screen_refuses(int file, const char *path, const ScreenView *view, bool *final);
