/* What a command's process does between the fork and its own exec. It is forked without a command, and gets one over
 * a socket, its channel. So it can be made ahead of time. */
#pragma once

#include "common/base/util.h"

/* What the leader of a terminal's session sends on the channel. */
typedef struct {
    enum {
        LEADER_STARTED,
        LEADER_STOPPED,
        LEADER_ENDED
    } kind;
    int value; /* the command's PID, nothing, or its wait status */
} LeaderMessage;

typedef struct {
    pid_t pid;
    int channel;
} Child;

/* The command's own ends of its streams. */
typedef struct {
    int streams[3];
    int terminal; /* which of them is the controlling terminal; -1 for none */
} ChildFds;

void child_fds_clear(ChildFds *fds);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ChildFds, child_fds_clear)

/* Runs in the child, which has no other descriptors, and must close inherited. False ends the child. */
typedef bool (*ChildSetup)(int inherited, int channel);

/* Forks a process that runs setup, and then waits for a command. */
bool child_fork(ChildSetup setup, int inherited, Child *child, GError **error);
/* Gives it a command, which it runs after child_release(). */
bool child_assign(const Child *child, GVariant *program, const ChildFds *ends);
void child_release(int channel);
