/* What the recorder, an eBPF program in the host's kernel, shares with the daemon. Both compile this file.
 *
 * Its maps and links are pinned in RECORDER_FOLDER, so it goes on while the daemon restarts. A later release may find
 * them there: any change to this file needs a new number in that name. */
#pragma once

#include "common/protocol/programs.h"

#include <linux/types.h>

#define RECORDER_FOLDER "/sys/fs/bpf/sandboxd-1"
/* The pins come and go all at once, by a rename from or to this. */
#define RECORDER_DRAFT RECORDER_FOLDER "-draft"
#define RECORDER_RING_SIZE (16 << 20)

/* A sandbox's ID, with NULs after it. */
typedef struct {
    char text[24];
} RecorderName;

/* A value of the map "sandboxes". Its key is the ID of the control group that has the commands' scopes. */
typedef struct {
    RecorderName sandbox;
    __u64 last_id;
    __u32 owner;
    __u32 mounts; /* the inode number of the sandbox's mount namespace */
} RecorderWatch;

/* A path's names, from the last to the first, each with a NUL. */
typedef struct {
    __u32 size;
    /* On a mount of another namespace, or of none, a sandbox could give a file any path. So such a path starts at the
     * top of its file system, and this is the kernel's number for that. Otherwise it is 0. */
    __u32 device;
    __u32 cut; /* its first names are missing */
    __u32 deleted;
} RecorderPath;

/* An item of the ring "events" that has exactly this size. */
typedef struct {
    RecorderName sandbox;
    __u64 id;
    __u64 time;   /* CLOCK_BOOTTIME, in nanoseconds */
    __u64 status; /* as from wait(2) */
} RecorderEnd;

/* Any other item. The names of the file and of the folder follow it, and then the arguments. */
typedef struct {
    RecorderName sandbox;
    __u64 id;
    __u64 time;
    __u64 parent;
    char scope[64]; /* the name of its control group */
    RecorderPath file;
    RecorderPath cwd;
    __u32 replaces;
    __u32 cut;
} RecorderStart;
