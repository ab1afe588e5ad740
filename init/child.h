/* What a command's process does between init's fork and its own exec. */
#pragma once

#include "common/util.h"

/* What a terminal's session leader tells init on the gate. */
typedef struct {
    enum {
        NEWS_STARTED,
        NEWS_STOPPED,
        NEWS_ENDED
    } kind;
    int value; /* the command's PID, nothing, or its wait status */
} ChildNews;

typedef struct {
    int streams[3];
    int terminal; /* which stream is the controlling terminal; -1 for none */
    int report;   /* to the daemon, which learns the host PID from it */
    int gate;     /* to init, which opens it once the process is in its scope */
} ChildFds;

G_GNUC_NORETURN void child_run(GVariant *request, const ChildFds *fds);
