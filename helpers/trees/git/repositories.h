/* The repositories in a reviewed workspace: the project's own, submodules and nested ones. This only finds them. */
#pragma once

#include "helpers/trees/git/gitdir.h"
#include "helpers/trees/views.h"

/* The remote under which a sync gives the sandbox the user's branches. */
#define HOST_REMOTE "host"

typedef struct {
    const Tree *tree;
    char *folder;    /* its common git folder, in that tree */
    char *own;       /* "", or "worktrees/NAME" if the work tree is a linked one */
    char *work_tree; /* absolute; NULL if that isn't known */
    char *name;      /* for the user: from the workspace. NULL for the project's own. */
} Repository;

void repository_free(Repository *repository);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Repository, repository_free)

/* about is as for project_new(). Each finds one only if the sandbox has it. */
Repository *repository_of_project(const Views *views, GVariant *about);
/* The one that has its work tree at a path of the workspace. */
Repository *repository_at(const Views *views, const char *path);
/* Those in which a ref or an object may have changed, each before the one that it lies in. */
GPtrArray *repositories_changed(const Views *views, GVariant *about);

/* Whether the base has it too. */
bool repository_is_old(const Repository *repository);
/* Whether it is no submodule, which goes where its superproject says. */
bool repository_is_independent(const Repository *repository);
/* Whether git is in the middle of a command, a merge or a rebase inside. */
bool repository_is_busy(const Repository *repository);
/* The host's path for its common git folder. */
char *repository_real_path(const Repository *repository);
/* Whether the host has a git folder of any kind there. */
bool repository_place_is_taken(const Repository *repository);
/* The host's counterpart; NULL if there is none. */
GitDir *repository_open_real(const Repository *repository);
/* The path from the workspace of one from the top of the work tree; NULL if it lies outside. */
char *repository_place(const Repository *repository, const Views *views, const char *path);
/* Whether the sandbox has written at or below a path of the git folder. */
bool repository_has_written(const Repository *repository, const char *path);
/* How many files it has written in the git folder. */
guint64 repository_written(const Repository *repository);
/* Whether the settings in a git folder can run nothing. */
bool repository_is_harmless(const Tree *tree, const char *folder);
/* The names in its index that contain part, sorted, from the workspace. */
GPtrArray *repository_tracked(const Repository *repository, const Views *views, const char *part, bool only_unmerged);
