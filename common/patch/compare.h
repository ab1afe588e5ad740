/* The differences between two views of a project, without most of what git ignores and without git's own data. */
#pragma once

#include "common/patch/change.h"
#include "common/patch/hints.h"
#include "common/trees/project.h"

/* What the sandbox's own repositories say. Paths are from the workspace. */
typedef struct {
    /* The sorted names in the index of the work tree at top, where "" is the project's own. It may leave out
     * those that don't contain part. */
    GPtrArray *(*tracked)(const void *data, const char *top, const char *part);
    /* Whether the settings in a git folder can run nothing. */
    bool (*is_harmless)(const void *data, const char *folder);
    const void *data;
} SandboxGit;

typedef struct {
    int old;
    int new;
    Project *project;
    Hint *hints;                  /* NULL to look everywhere */
    const char *const *paths;     /* only at or below these, if there are any */
    bool names_only;              /* no data is loaded, and no risk judged */
    gint64 copied_at;             /* if new is the real project: when old was copied from it */
    const char *const *protected; /* paths that the user gave as read-only */
    SandboxGit git;
    GPtrArray *included; /* sorted paths that count although git ignores them; may be NULL */

    /* Results. Parents come before what is in them. */
    GPtrArray *changes;
    guint64 ignored;
    guint64 ignored_read;
    GPtrArray *ignored_paths; /* the outermost ignored path of each that was made or changed */
    GPtrArray *ignored_news;  /* those files themselves, or a folder of them */
    GPtrArray *work_trees;    /* the folders of submodules, nested repositories and worktrees */
} Comparison;

/* An ignored file counts if git tracks it on either side, or if the paths name it or an ignored folder above it. A
 * nested work tree goes by its own patterns, even in an ignored folder if the base has it too. */
bool compare_run(Comparison *comparison, GError **error);
void comparison_clear(Comparison *comparison);
