/* Runs the user's git on one git folder, as the owner. It never runs a hook, and never fetches. */
#pragma once

#include "common/base/dict.h"

typedef struct {
    char *path;
    char *work_tree; /* NULL for commands that need none */
    char *index;     /* NULL for its own */
    bool shadow;     /* a copy of a sandbox's, which gets none of the user's settings */
    bool lenient;    /* an exit status of 1 counts as success */
    GStrv variables; /* more of them; may be NULL */
} GitDir;

/* A path that differs between two trees. A mode of 0 means that the side lacks it. */
typedef struct {
    char *path;
    mode_t mode[2];
    char *id[2];
} TreeEntry;

#define MODE_GITLINK 0160000

/* about is as for project_new(). Call this before the others. */
void gitdirs_prepare(GVariant *about);
GitDir *gitdir_new(const char *path, const char *work_tree, bool shadow);
/* The same with an index of its own, which is empty. */
GitDir *gitdir_with_spare_index(const GitDir *git);
void gitdir_free(GitDir *git);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GitDir, gitdir_free)

/* The command's output, or NULL if it fails. input may be NULL. */
GString *gitdir_feed(const GitDir *git, const char *const *words, const GString *input, GError **error);
bool gitdir_run(const GitDir *git, const char *const *words, const GString *input, GError **error);
/* The output without its last newline. */
char *gitdir_ask(const GitDir *git, const char *const *words, GError **error);
/* The output in parts, each of which ends with the separator. */
GPtrArray *gitdir_list(const GitDir *git, const char *const *words, const GString *input, char separator,
                       GError **error);
/* Runs two commands, with the output of the first as the input of the second. */
bool gitdir_pipe(const GitDir *from, const char *const *writer, const GString *input, const GitDir *to,
                 const char *const *reader, GError **error);

/* The commit that a name stands for; NULL if there is none. */
char *gitdir_commit(const GitDir *git, const char *name);
/* The ref that is checked out; NULL if HEAD is detached. */
char *gitdir_branch(const GitDir *git);
/* Also true of a commit and itself, and false if one is NULL. */
bool gitdir_is_ancestor(const GitDir *git, const char *older, const char *newer);
/* From each ref's name to its object, in order. */
GTree *gitdir_refs(const GitDir *git, GError **error);
/* Those of the objects that it has. */
GPtrArray *gitdir_filter(const GitDir *git, GPtrArray *ids, GError **error);
/* The commit itself, or for NULL, the empty tree. */
char *gitdir_tree(const GitDir *git, const char *commit);

/* The TreeEntry items of diff-tree or diff-index, whose other arguments follow. */
GPtrArray *gitdir_compare(const GitDir *git, const char *command, const char *const *arguments, GError **error);
/* Whether either side is a submodule. */
bool entry_has_submodule(const TreeEntry *entry);
/* Sets the entries' paths in the index to what one of their sides has. */
bool gitdir_stage(const GitDir *git, GPtrArray *entries, int side, GError **error);
/* A new path in this job's scratch folder. */
char *scratch_path(const char *kind);
