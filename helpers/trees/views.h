/* The mounts through which a job sees a reviewed workspace. The read-only ones also have paths, for git, in a mount
 * namespace of the job's own. No path leads through a link there, since the sandbox may have made it. */
#pragma once

#include "common/patch/hints.h"
#include "common/protocol/wire.h"

/* In memory, and gone with the job. */
#define SCRATCH RUN_FOLDER
#define SCRATCH_EMPTY SCRATCH "/empty"
/* On the disk instead if the job has a next base, since such a job may put large files here. */
#define SCRATCH_FILES SCRATCH "/files"

typedef struct {
    int fd; /* -1 if there is none */
    char *path;
} View;

/* The workspace, or its repository if that lies elsewhere. */
typedef struct {
    char *real;  /* where the host has it; NULL if there is none */
    bool is_git; /* all of it is a git folder */
    View base;
    View seen;    /* what the sandbox has; it must not be read once the writable one has been written */
    int writable; /* the same, for a job that changes it; otherwise -1 */
    Hint *hints;
} Tree;

typedef struct {
    Tree work;
    Tree git;
    int next; /* writable: the workspace's base, with a new layer on top for what is carried over; may be -1 */
} Views;

/* This needs root, and leaves something to clear even if it fails. */
bool views_open(Views *views, Wire *request, bool writable, GError **error);
void views_clear(Views *views);
/* The tree that holds an absolute path, which is *rest from its top. NULL if neither does. */
const Tree *views_locate(const Views *views, const char *path, const char **rest);
/* Whether there is anything of that name in a folder of the view. */
bool view_has(int view, const char *folder, const char *name);
