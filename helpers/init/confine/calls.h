/* The system calls that the seccomp filter hands to init, since it can't judge them by their numbers alone. A helper
 * repeats such a call with the same rights as its caller, so a path that changes meanwhile gains nothing. */
#pragma once

#include "common/base/util.h"

#include <linux/seccomp.h>

/* A call, with its paths read from the caller. */
typedef struct {
    struct seccomp_notif notice;
    unsigned count;
    int bases[2]; /* the caller's descriptors, or AT_FDCWD */
    char paths[2][PATH_MAX];
} Call;

/* Takes a filter's listener. The first spare has a filter of its own. */
void calls_listen(int listener);
void calls_prepare(void);
void calls_dispatch(void);
/* For a child that init waits for before its loop runs. Returns when that has exited. */
void calls_serve_child(pid_t child);

bool call_is(const Call *call, const char *name);
/* Opens something of the caller's in /proc, such as "root". */
int call_open(const Call *call, const char *name, int flags);
/* Opens the folder at which one of its paths starts, and gives the rest. That is absolute if the path is. */
int call_open_base(const Call *call, unsigned index, const char **rest);

/* For the helper. Each returns an errno, or 0. */
int set_id_repeat(const Call *call);
int removal_repeat(const Call *call);
