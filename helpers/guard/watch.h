/* Follows every folder of the roots with inotify, on a thread of its own, which also judges each open of a file that
 * may be hidden. The host's programs wait for that thread. So it never opens a file of the project itself, and nobody
 * does while holding its lock. */
#pragma once

#include "common/base/util.h"

/* What has happened since the main thread last asked. */
typedef struct {
    GHashTable *folders;    /* those in which something changed */
    GHashTable *candidates; /* each ".git", and each folder that has a name which git folders have */
    GPtrArray *arrivals;    /* the folders that the host has moved in */
    bool links;             /* a file with several names has appeared */
    bool files;             /* a file that watch_file() follows has changed, or any has got another name */
    bool risky;             /* a risky file may have changed */
} News;

void news_clear(News *news);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(News, news_clear)

/* Takes the inotify descriptor. Returns an eventfd that is readable when there is news; -1 on failure. */
int watch_begin(int inotify, GError **error);
/* For `g_autoptr(GMutexLocker) locked = watch_lock()`. */
GMutexLocker *watch_lock(void);
void watch_wake_main(void);

/* These need the lock. */

/* The folder is walked at the next drain. */
void watch_add(const char *path);
/* Follows a file itself, since a write through another of its names tells its folder nothing. False if it is
 * unreadable. */
bool watch_file(int file, const char *folder);
/* Catches up with all that has happened so far. */
void watch_drain(void);
/* The same, also where the kernel had no more watches to give. */
void watch_catch_up(void);
/* Walks everything again, also git's data. Returns the paths of the folders that could not be entered, borrowed. */
GList *watch_search_all(void);
/* For a moment at which nothing runs inside. */
void watch_forget_departures(void);
News watch_take_news(void);
