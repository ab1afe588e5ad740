/* Keeps hidden files out of the hands of the sandbox's git. It can't add one to an index, and one that is tracked looks
 * to it as if a sparse checkout had left it out. So does the read-only rest of a repository around a subfolder, or a
 * commit after a branch switch would revert what git couldn't update there. */
#pragma once

#include "common/base/util.h"

typedef struct {
    int host;         /* a git folder */
    const char *path; /* of the index in it */
    char *tree;
    GPtrArray *hidden; /* the hidden files and folders, by their paths in the tree */
    GPtrArray *pinned; /* likewise, the files that are read-only because the host's git obeys them */
    bool surrounds;    /* only parts of the tree are writable */
} IndexRules;

/* folder is host's path. */
IndexRules index_rules_new(int host, const char *folder, const char *path);
void index_rules_clear(IndexRules *rules);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(IndexRules, index_rules_clear)
bool index_rules_apply(const IndexRules *rules);

/* NULL if the host's serves as it is. */
GString *index_for_sandbox(const IndexRules *rules);
/* Whether the host may have the index that the sandbox wrote. If that needs changing first, it is replaced. */
bool index_admit(const IndexRules *rules, GString **written, bool *changed);
