/* Where the sandbox can write to something that the host's git obeys with no mirror in between, as in a repository that
 * it has just made, this takes away what could run a program. That goes to the private store, where a mirror finds it.
 */
#pragma once

#include "common/base/util.h"

typedef enum {
    DISARM_TRUST, /* nothing runs inside, so all that is there is the host's */
    DISARM_RENEW, /* a mount has shielded it, so all is the host's but a file that was written by another name */
    DISARM_CHECK,
    DISARM_ACT,
} DisarmMode;

typedef struct {
    DisarmMode mode;
    bool moved_in; /* by the host, so what has not changed since commands began is its own */
    int store;
    const char *place; /* the folder that paths are relative to */
    guint64 accepted;  /* a file that passes until the sandbox writes to it, but vouches for no other */
    bool patient;      /* nothing waits for the result, so a writer gets some time to close its file */
    int mounted;       /* for DISARM_RENEW, the open folder, since the sandbox can swap another in at its path */

    /* Results. */
    bool armed;  /* something is not the host's */
    bool hosts;  /* something is */
    bool linked; /* a file has another name, which no mount guards */
    bool unsure; /* it needs another look shortly */
} Disarm;

void disarm_git_folder(Disarm *disarm);
void disarm_hooks(Disarm *disarm, const char *folder);
void disarm_file(Disarm *disarm, const char *path);
/* For a link whose target the caller guards too. One with the name and the text of a link of the host's passes.
 * With accept, this link passes from now on, but only here. */
void disarm_way(Disarm *disarm, const char *name, bool accept);
/* Whether anybody has the user's file open for writing. The kernel reports a write only when the file is closed. */
bool disarm_sees_writer(int file);
/* Whether whatever is risky in text, which was read from file, is known to be the host's. path is relative to place. */
bool disarm_vouches_for_config(const char *place, const char *path, int file, const GString *text);
void disarm_begin(void);
/* How many things it has taken for the host's so far. */
unsigned disarm_count_trusted(void);
