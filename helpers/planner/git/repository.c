/* Finds the repository that a workspace belongs to, and shares what git needs of it. */
#include "common/base/path.h"
#include "common/protocol/layout.h"
#include "helpers/planner/git/git.h"

#include <sys/stat.h>

#define POINTER_LIMIT 65536

/* The real path in a file such as ".git" or "gitdir", after prefix. */
static char *pointer_read(const char *folder, const char *name, const char *prefix) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autoptr(GString) text = file_read(AT_FDCWD, path, POINTER_LIMIT);
    const char *found = text ? strstr(text->str, prefix) : NULL;
    if (!found)
        return NULL;
    g_autofree char *value = g_strndup(found + strlen(prefix), strcspn(found + strlen(prefix), "\r\n"));
    g_autofree char *target = g_canonicalize_filename(value, folder);
    return realpath(target, NULL);
}

/* Where we remember that a folder inside another repository was a repository itself. */
static char *nested_mark(const Planner *planner, const char *folder) {
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, folder, -1);
    g_autofree char *name = g_strconcat("sandboxd/nested-repositories-1/", digest, NULL);
    return planner_user_path(planner, "XDG_STATE_HOME", ".local/state", name);
}

/* The top of the work tree at or above start. A home that is a repository, for dotfiles, doesn't count. */
static char *top_find(Planner *planner, const char *start) {
    g_autofree char *folder = g_strdup(start);
    while (!path_within(planner->home, folder)) {
        g_autofree char *marker = g_build_filename(folder, ".git", NULL);
        g_autofree char *mark = nested_mark(planner, folder);
        struct stat st;
        struct stat top;
        if (lstat(marker, &st) == 0 && stat(folder, &top) == 0)
            return st.st_uid == getuid() && top.st_uid == getuid() && !S_ISLNK(st.st_mode) ? g_steal_pointer(&folder)
                                                                                           : NULL;
        /* Otherwise a sandbox could delete its own .git, and the next one would get the repository around it. */
        if (access(mark, F_OK) == 0) {
            planner_notice(planner,
                           "%s has lost its .git, so the repository around it is not shared; to share that, delete %s",
                           folder, mark);
            return NULL;
        }
        char *parent = g_path_get_dirname(folder);
        g_free(folder);
        folder = parent;
    }
    return NULL;
}

static bool nested_remember(Planner *planner, GError **error) {
    g_autofree char *parent = g_path_get_dirname(planner->workspace);
    g_autofree char *outer = top_find(planner, parent);
    g_autofree char *mark = nested_mark(planner, planner->workspace);
    g_autofree char *marks = g_path_get_dirname(mark);
    if (outer && g_mkdir_with_parents(marks, 0700) < 0)
        return error_errno(error, "cannot make %s", marks);
    if (!outer || access(mark, F_OK) == 0)
        return true;
    return g_file_set_contents(mark, planner->workspace, -1, error);
}

/* The folder with the objects and references of the work tree at top. */
static char *repository_find(const char *top) {
    g_autofree char *marker = g_build_filename(top, ".git", NULL);
    if (g_file_test(marker, G_FILE_TEST_IS_DIR))
        return g_steal_pointer(&marker);
    g_autofree char *own = pointer_read(top, ".git", "gitdir: ");
    struct stat st;
    if (!own || stat(own, &st) < 0 || st.st_uid != getuid())
        return NULL;
    g_autofree char *submodule_top = pointer_read(own, "config", "worktree = ");
    if (str_equal(submodule_top, top))
        return g_steal_pointer(&own);
    /* A linked worktree's folder is REPOSITORY/worktrees/NAME. Its "commondir" file could name any repository. */
    g_autofree char *back = pointer_read(own, "gitdir", "");
    g_autofree char *worktrees = g_path_get_dirname(own);
    g_autofree char *repository = g_path_get_dirname(worktrees);
    g_autofree char *objects = g_build_filename(repository, "objects", NULL);
    bool linked = str_equal(back, marker) && g_str_has_suffix(worktrees, "/worktrees") &&
                  g_file_test(objects, G_FILE_TEST_IS_DIR);
    return linked ? g_steal_pointer(&repository) : NULL;
}

void git_locate(Planner *planner) {
    planner->top = top_find(planner, planner->workspace);
    planner->repository = planner->top ? repository_find(planner->top) : NULL;
}

char *repository_own_folder(const Planner *planner) {
    if (!planner->repository)
        return NULL;
    char *own = pointer_read(planner->top, ".git", "gitdir: ");
    return own ? own : g_strdup(planner->repository);
}

static bool workspace_is_writable(const Planner *planner) {
    for (unsigned i = 0; i < planner->shares->len; i++)
        if (str_equal(dict_string(planner->shares->pdata[i], "path"), planner->workspace))
            return dict_flag(planner->shares->pdata[i], "writable");
    return false;
}

static void surroundings_share(Planner *planner) {
    if (!planner_shows(planner, planner->top)) {
        /* Without the other files, git would take them for deleted. */
        planner_share(planner, planner->top, 0);
        planner_notice(planner, "the rest of the repository %s is visible inside, read-only, so that git works",
                       planner->top);
    }
    /* A reviewed workspace is a file system of its own, where git would stop looking. */
    if (!str_equal(planner->top, planner->workspace))
        list_add(planner->env, "GIT_DISCOVERY_ACROSS_FILESYSTEM=1");
    planner_share(planner, planner->repository, workspace_is_writable(planner) ? SHARE_WRITABLE : 0);
    list_add_unique(planner->untrusted, planner->repository);
}

bool git_add_repository(Planner *planner, GError **error) {
    planner->origin = ORIGIN_REPOSITORY;
    const char *repository = planner->repository;
    if (planner->top && !repository)
        planner_notice(planner, "git won't work inside: the repository that %s/.git names doesn't point back to it",
                       planner->top);
    if (repository && !path_within(repository, planner->workspace) && !path_within(planner->home, repository))
        surroundings_share(planner);
    if (!str_equal(planner->top, planner->workspace))
        return true;
    return nested_remember(planner, error);
}
