/* The system calls that the seccomp filter hands to init, since it can't judge them by their numbers alone. Init judges
 * some by what their caller can't change. A helper repeats the others with the same rights as their caller, so a path
 * that changes meanwhile gains nothing. */
#pragma once

#include "helpers/init/confine/caller.h"
#include "helpers/init/confine/syscalls.h"

/* Says which filter the commands will have. */
void calls_expect(SyscallsKind kind);
/* Takes a filter's listener. The first spare has a filter of its own. */
void calls_listen(int listener);
void calls_prepare(void);
void calls_dispatch(void);
/* For a child that init waits for before its loop runs. Returns when that has exited. */
void calls_serve_child(pid_t child);

/* For init. Each returns an errno, or 0 if the call can go on. */
int set_id_creation_judge(const Call *call);
int fallocate_judge(const Call *call);
int runsc_setup_judge(const Call *call);
int landlock_judge(const Call *call);
/* For a call of root's whose paths have been read. */
bool making_may_be_refused(const Call *call);
/* Kills the caller, and tells the daemon why. */
void abi_refuse(const Call *call);
void times_answer(const Call *call);
void truncation_note(const Call *call);
/* For the file that was noted last. Returns the errno that is the answer. */
int truncation_repeat(off_t size, guint32 path_hash);
/* For an openat() with exactly these flags, which create nothing. */
#define SPECIAL_FILE_FLAGS (O_PATH | O_NOFOLLOW | O_NOCTTY | O_NONBLOCK)
void special_file_answer(const Call *call);
/* Returns the call's result, or a negative errno. */
int socketcall_repeat(const Call *call);

/* For the helper. Each returns an errno or 0, which is the answer unless it has given one. */
int chmod_repeat(const Call *call);
int setxattr_repeat(const Call *call);
int openat2_repeat(const Call *call);
int removal_repeat(const Call *call);
int making_repeat(const Call *call);
