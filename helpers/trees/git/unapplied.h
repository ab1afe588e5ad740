/* The state of a repository that exists only in the sandbox. Whatever its kind, each piece is an object with a name. */
#pragma once

#include "helpers/trees/git/shadow.h"
#include "helpers/trees/review.h"

/* The request's "known-commits" are marks: a piece's own once it is applied, and with one of these before it otherwise.
 */
#define MARK_FETCHED "fetched "
#define MARK_DISCARDED "discarded "
#define MARK_DISCARDED_CURRENT "discarded current "

typedef enum {
    WORK_COMMITS,
    WORK_TAG,
    WORK_STAGED,      /* versions that only an index has, made into a commit */
    WORK_UNCOMMITTED, /* the files of a work tree that the diff leaves out, made into a commit */
    WORK_UNREADABLE,  /* git can't say what the repository holds */
} WorkKind;

typedef struct {
    WorkKind kind;
    char *ref;
    char *id;
    char *mark;   /* what the record keeps once it is applied */
    bool current; /* it is checked out in the repository's own work tree */
} Work;

typedef struct {
    Repository *repository;
    Shadow *shadow;       /* NULL if it is unreadable */
    char *problem;        /* why */
    GPtrArray *base_tips; /* what the base's refs name */
    GString *elsewhere;   /* for rev-list: a line of "^ID" for each commit that exists outside the sandbox */
    GPtrArray *works;
    char *head;   /* may be NULL */
    char *branch; /* the ref that is checked out; may be NULL */
} Unapplied;

/* One for each repository that has changed, each before the one that it lies in. Work is left out if the request's
 * "known-commits" have its mark, or past the first hundred pieces. */
GPtrArray *unapplied_find(const Review *review);
/* The same for one repository, which it takes over. */
Unapplied *unapplied_new(const Review *review, Repository *repository);
void unapplied_free(Unapplied *unapplied);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Unapplied, unapplied_free)

/* The branch or tag that it gets in the project, without "refs/heads/" or "refs/tags/". */
char *work_name(const Review *review, const Work *work);
/* Its mark once it is discarded. A branch counts again if it is checked out afterwards. */
char *work_discard_mark(const Work *work);
/* A floating aa{sv}, as Diff documents it. */
GVariant *unapplied_describe(const Review *review, GPtrArray *all);
/* Whether each change is also in a commit that has reached the project. */
bool changes_are_committed(const Review *review, GPtrArray *all);
