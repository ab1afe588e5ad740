/* A sandbox as E2B's clients see it: its ID is its name, and it runs until its timeout or is paused. All of that is
 * kept in labels, so any server can take over. Sandboxes without these labels are out of a client's reach. */
#pragma once

#include "common/base/dict.h"
#include "common/base/fiber.h"

#define LABEL_PREFIX "e2b-1/"
/* These two hold the sandbox's own name, so that a fork which inherits them is not taken for ours. */
#define LABEL_SANDBOX LABEL_PREFIX "sandbox"
#define LABEL_SNAPSHOT LABEL_PREFIX "snapshot"
#define LABEL_TEMPLATE LABEL_PREFIX "template"
#define LABEL_SERVER LABEL_PREFIX "server"         /* the options of the server that made it */
#define LABEL_STATE LABEL_PREFIX "state"           /* "running" or "paused" */
#define LABEL_ENDS LABEL_PREFIX "ends"             /* in Unix seconds */
#define LABEL_TIMEOUT LABEL_PREFIX "timeout"       /* the last one, in seconds */
#define LABEL_ON_TIMEOUT LABEL_PREFIX "on-timeout" /* "kill", "pause" or "stop" */
#define LABEL_AUTO_RESUME LABEL_PREFIX "auto-resume"
#define LABEL_PRIVATE LABEL_PREFIX "private" /* its ports need the traffic token */

typedef struct {
    char *id;
    FiberLock lock;       /* for each change of its state, and to read that and act on it */
    GVariant *sandbox;    /* its name, path and labels; NULL if it doesn't exist */
    GHashTable *watchers; /* those that are polled, which go with it; NULL until the first */
    bool is_going;        /* it is being removed */
} Box;

/* Whether or not the sandbox exists. */
Box *box_get(const char *id);
Box *box_ref(Box *box);
void box_unref(Box *box);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Box, box_unref)
/* A description's label, or NULL. It lives as long as the description. */
const char *label_get(GVariant *sandbox, const char *label);
guint64 label_number(GVariant *sandbox, const char *label);
bool label_is(GVariant *sandbox, const char *label, const char *value);
/* To a list for the daemon. A value of NULL is an empty one. */
void label_add(GPtrArray *labels, const char *label, const char *value);
/* Describes the sandboxes that have LABEL_SANDBOX or LABEL_SNAPSHOT, briefly or in full. */
GPtrArray *boxes_list(const char *label, bool in_full, GError **error);
/* Sees to the timeouts from now on. */
void boxes_watch(void);

/* The rest need the lock. */
/* Asks the daemon about it. */
bool box_load(Box *box, GError **error);
/* The same, and applies a timeout that has passed. */
bool box_refresh(Box *box, GError **error);
/* The same for a call to the sandbox itself, where a missing one is a 502. */
bool box_find(Box *box, GError **error);
/* A paused one takes such a call only with LABEL_AUTO_RESUME. */
bool box_wake(Box *box, GError **error);
bool box_is_paused(const Box *box);
/* Starts or resumes it if need be, and gives it that many seconds from now. */
bool box_run(Box *box, guint64 timeout, GError **error);
/* Without keep_processes, it is stopped. */
bool box_pause(Box *box, bool keep_processes, GError **error);
bool box_kill(Box *box, GError **error);

/* Floating options of Create or Set: the labels and timers for a sandbox that has run for some seconds, and is to go on
 * for timeout. Adds to labels. */
GVariant *running_options(GPtrArray *labels, guint64 elapsed, guint64 timeout, bool is_kept);
/* The same for one that is to stay as it is. */
GVariant *resting_options(GPtrArray *labels);
/* Deletes any sandbox for good. */
bool sandbox_purge(GVariant *sandbox, GError **error);
/* For a call whose results don't matter. Sinks options. */
bool sandbox_tell(GVariant *sandbox, const char *method, GVariant *options, GError **error);
