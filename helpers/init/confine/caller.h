/* A system call that the seccomp filter has handed to init, and the process that is waiting in it. */
#pragma once

#include "common/base/util.h"

#include <linux/seccomp.h>
#include <sys/resource.h>

/* Landlock's restrictions don't bind the helper, and can't be seen from outside. So a process that asks for some loses
 * this limit, which the kernel ignores, children inherit, and nobody inside can raise. */
#define LANDLOCK_MARK RLIMIT_LOCKS

typedef struct {
    int listener;
    struct seccomp_notif notice;
    /* For the helper: the call's name, and the arguments that lie in the caller's memory. */
    const char *name;
    unsigned count;
    int bases[2]; /* the caller's descriptors, or AT_FDCWD */
    char paths[2][PATH_MAX];
    const guint8 *data;
    size_t size;
} Call;

bool call_is(const Call *call, const char *name);
/* result is what the call returns, or a negative errno. */
void call_answer(const Call *call, int result);
/* Lets the kernel make the call. Whatever lies in memory may have changed by then. */
void call_continue(const Call *call);
/* Returns the descriptor's number in the caller, or -1. */
int call_give(const Call *call, int fd, bool close_on_exec);

/* Copies the caller's memory. Only init can, since Yama lets only an ancestor read a process. */
bool call_read(const Call *call, guint64 address, void *buffer, size_t size);
bool call_read_path(const Call *call, guint64 address, char path[PATH_MAX]);
/* Opens something of the caller's in /proc, such as "root". */
int call_open(const Call *call, const char *name, int flags);
/* Opens one of the caller's descriptors, or for AT_FDCWD its folder, with O_PATH. */
int call_open_descriptor(const Call *call, int fd);
/* Opens the folder at which one of its paths starts, and gives the rest. That is absolute if the path is. */
int call_open_base(const Call *call, unsigned index, const char **rest);

/* The words of a line in the caller's /proc/PID/status, such as "Umask". There are none if it has gone. */
GStrv caller_status(const Call *call, const char *key);
/* The user ID with which it makes files; -1 if it has gone. */
uid_t caller_file_uid(const Call *call);
/* The one that it has for all else. It is quicker to find, but 0 for one that can't be traced. */
uid_t caller_uid(const Call *call);
bool caller_may_be_landlocked(const Call *call);
bool caller_has_our_mounts(const Call *call);
/* namespace is a name in /proc/PID/ns. */
bool caller_shares(const Call *call, const char *namespace);

/* For the helper. The first takes on the root, the user namespace and the capabilities of a caller that has made a
 * namespace. The second takes on the IDs and capabilities of one of an image's accounts, after image_join_root(). */
bool caller_join(const Call *call);
bool caller_impersonate(const Call *call);
/* The IDs alone, which can come before caller_join(). */
bool caller_take_ids(const Call *call);
bool caller_take_umask(const Call *call);
/* After caller_impersonate(): new files are the owner's, and the capabilities stay. */
bool caller_act_as_owner(const Call *call);
