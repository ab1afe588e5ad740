#include "helpers/checkpoints/commits.h"

#include "common/trees/folder.h"

#include <git2.h>
#include <git2/odb_backend.h>

#define OBJECTS_DEPTH 4
#define COMMITS_LIMIT 1000

G_DEFINE_AUTOPTR_CLEANUP_FUNC(git_odb, git_odb_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(git_commit, git_commit_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(git_tree, git_tree_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(git_tree_entry, git_tree_entry_free)

/* libgit2 would follow a link, and wait on a FIFO for ever. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by OBJECTS_DEPTH */
static bool folder_is_plain(int parent, const char *name, unsigned depth) {
    auto_fd int folder = depth < OBJECTS_DEPTH ? folder_open(parent, name) : -1;
    g_autoptr(GPtrArray) entries = folder < 0 ? NULL : folder_list(folder);
    for (unsigned i = 0; entries && i < entries->len; i++) {
        const FolderEntry *entry = entries->pdata[i];
        if (entry->type != DT_REG && !folder_is_plain(folder, entry->name, depth + 1))
            return false;
    }
    return entries != NULL;
}

/* Without its settings, and without the alternates that it names. */
Commits *commits_open(const Repository *repository) {
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d/objects", repository->folder);
    g_autoptr(git_odb) objects = NULL;
    git_odb_backend *packed = NULL;
    git_odb_backend *loose = NULL;
    git_repository *opened = NULL;
    if (!folder_is_plain(repository->folder, "objects", 0) || git_odb_new(&objects) < 0)
        return NULL;
    if (git_odb_backend_pack(&packed, path) < 0 || git_odb_add_backend(objects, packed, 2) < 0)
        return NULL;
    if (git_odb_backend_loose(&loose, path, -1, 0, 0, 0) < 0 || git_odb_add_backend(objects, loose, 1) < 0)
        return NULL;
    return git_repository_wrap_odb(&opened, objects) == 0 ? opened : NULL;
}

void commits_free(Commits *commits) {
    git_repository_free(commits);
}

/* The ID of a folder's tree is zero in a commit without it, and so is that of a first commit's parent. */
static bool commit_read(Commits *commits, git_oid id, const char *folder, git_oid *contents, git_oid *parent) {
    g_autoptr(git_commit) commit = NULL;
    g_autoptr(git_tree) tree = NULL;
    g_autoptr(git_tree_entry) entry = NULL;
    if (git_commit_lookup(&commit, commits, &id) < 0 || git_commit_tree(&tree, commit) < 0)
        return false;
    int status = git_tree_entry_bypath(&entry, tree, folder);
    *contents = status == 0 ? *git_tree_entry_id(entry) : (git_oid){0};
    *parent = git_commit_parentcount(commit) > 0 ? *git_commit_parent_id(commit, 0) : (git_oid){0};
    return status == 0 || status == GIT_ENOTFOUND;
}

char *commits_find_last_around(Commits *commits, const char *old, const char *new, const char *folder) {
    git_oid first;
    git_oid at;
    git_oid parent;
    git_oid original;
    if (git_oid_fromstrp(&first, old) < 0 || git_oid_fromstrp(&at, new) < 0 ||
        !commit_read(commits, first, folder, &original, &parent))
        return NULL;
    g_autofree char *last = NULL;
    for (unsigned count = 0; !git_oid_equal(&at, &first); count++) {
        git_oid contents;
        if (count == COMMITS_LIMIT || !commit_read(commits, at, folder, &contents, &parent))
            return NULL;
        if (!git_oid_equal(&contents, &original))
            g_clear_pointer(&last, g_free);
        else if (!last)
            last = g_strdup(git_oid_tostr_s(&at));
        at = parent;
    }
    return g_steal_pointer(&last);
}
