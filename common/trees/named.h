/* Finds what a repository's settings and hooks, and its user's settings, lead to outside its git folder. Paths are
 * absolute, and may have ".." in them. */
#pragma once

#include "common/base/dict.h"

/* It ends with NULL. */
extern const char *const git_hook_names[];

typedef struct {
    char *own;         /* the work tree's git folder */
    char *common;      /* the repository's, which differs for a linked worktree */
    GPtrArray *hooks;  /* folders */
    GPtrArray *files;  /* programs, and further settings */
    GHashTable *links; /* for each of those files that a hook is a link to, that hook */
} Named;

/* marker is a git folder, or a ".git" that leads to one. git is that part of the plan. read gives the text of a file of
 * settings, or NULL. */
Named named_find(const char *marker, GVariant *git, const char *home, GString *(*read)(const char *path));
/* The same for a folder that has no repository: what the user's settings alone lead to. */
Named named_by_user(const char *tree, GVariant *git, const char *home, GString *(*read)(const char *path));
void named_clear(Named *named);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Named, named_clear)
/* Where a hook that is a link leads; otherwise NULL. base is the folder that it lies in. */
char *hook_target(int folder, const char *hook, const char *base);
/* The text of a ".git" file or link, as a path; NULL if it has none. */
char *pointer_read(const char *marker);
