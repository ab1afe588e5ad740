/* What a command's process does between init's fork and its own exec. */
#pragma once

#include "helpers/init/syscalls.h"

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
    pid_t pid;
    int gate; /* init's socket to it */
} Child;

/* Forks a process that says a word on report, from which the daemon learns its host PID, and then waits. */
bool child_fork(int report, Child *child, GError **error);
/* For one that was forked before init was confined, once init has entered the new root: it drops to the user too. */
void child_confine(const Child *child, GVariant *user, SyscallsKind kind);
bool child_await_confined(const Child *child);
/* Gives it a command, which it runs after child_release(). terminal is the controlling one of the streams, or -1. */
bool child_assign(const Child *child, GVariant *request, const int streams[3], int terminal);
void child_release(int gate);
