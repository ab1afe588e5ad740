/* Git's index as plain data: versions 2 to 4 of gitformat-index(5). */
#pragma once

#include "common/base/util.h"

#define INDEX_LIMIT ((size_t)512 << 20)

typedef struct {
    const GString *index;
    size_t hash_size;
    guint32 version;
    guint32 left;
    size_t next; /* where the next entry starts, or after the last, the extensions */

    /* The entry that was just read. */
    GString *name;
    bool skipped;  /* its skip-worktree bit */
    bool unmerged; /* it is one side of a conflict */
    size_t start;
    size_t name_start;
    size_t name_end;
} IndexReader;

/* By the text of the repository's config, which may be NULL. */
size_t index_hash_size(const GString *config);
/* An index of NULL has no entries. */
IndexReader index_reader_new(const GString *index, size_t hash_size);
void index_reader_clear(IndexReader *reader);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(IndexReader, index_reader_clear)
/* False at the end, and at the first thing that makes no sense: left is then not 0. */
bool index_read(IndexReader *reader);
/* The entry's object ID, of hash_size bytes. */
const char *index_object(const IndexReader *reader);

/* A copy in which the entries of those names have the skip-worktree bit, or don't. NULL if the index is malformed or
 * split. */
GString *index_set_skipped(const GString *index, size_t hash_size, GHashTable *names, bool skipped);
