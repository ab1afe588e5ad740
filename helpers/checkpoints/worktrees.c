#include "helpers/checkpoints/worktrees.h"

#include "common/base/path.h"
#include "common/trees/folder.h"
#include "helpers/checkpoints/commits.h"
#include "helpers/checkpoints/keeping.h"
#include "helpers/checkpoints/staging.h"

#define POINTER_LIMIT 65536
#define LOG_LIMIT ((size_t)64 << 20)
#define INDEX_LIMIT ((size_t)512 << 20)
#define OTHERS "another worktree uses it"
#define AROUND "its new commits change nothing in the workspace"
#define NEEDED "commits outside the workspace may need it"
/* What the main work tree keeps for itself at the top of the repository, besides names in capitals. */
#define MAIN_NAMES STRV("index", "logs/HEAD", "rebase-merge", "rebase-apply", "sequencer", "refs/bisect")

/* The work trees that use a repository. Each is named by its folder in that, with "" for the main one. */
typedef struct {
    GPtrArray *others;
    char *own;     /* the one that the workspace is in; NULL if that can't be told */
    char *own_top; /* its absolute path */
} Worktrees;

static void worktrees_clear(Worktrees *worktrees) {
    g_ptr_array_unref(worktrees->others);
    g_free(worktrees->own);
    g_free(worktrees->own_top);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Worktrees, worktrees_clear)

static Difference *difference_at(const Repository *repository, const char *folder, const char *name) {
    g_autofree char *path = path_join(folder, name);
    return repository_difference(repository, path);
}

static GString *text_read(const Repository *repository, const char *folder, const char *name, size_t limit) {
    g_autofree char *path = path_join(folder, name);
    return tree_read(repository->folder, path, limit);
}

/* The branch that a work tree is on, and those that it has left. */
static void branches_spare(Keeping *keeping, const char *own, guint64 known_log) {
    const Repository *repository = keeping->repository;
    g_autoptr(GString) head = text_read(repository, own, "HEAD", POINTER_LIMIT);
    g_autoptr(GString) log = text_read(repository, own, "logs/HEAD", LOG_LIMIT);
    g_autoptr(GPtrArray) names = list_new();
    if (head && g_str_has_prefix(head->str, "ref: refs/heads/"))
        list_add(names, g_strchomp(head->str) + strlen("ref: refs/heads/"));
    const char *at = log && log->len > known_log ? log->str + known_log : "";
    while ((at = strstr(at, "\tcheckout: moving from "))) {
        at += strlen("\tcheckout: moving from ");
        g_autofree char *name = g_strndup(at, strcspn(at, " \n"));
        list_add_unique(names, name);
    }
    for (const char *const *name = list_strv(names); *name; name++) {
        g_autofree char *ref = g_strconcat(BRANCHES, *name, NULL);
        keeping_add_ref(keeping, ref, OTHERS);
    }
}

static bool path_is_own(const char *path, const char *own) {
    if (*own)
        return path_below(path, own);
    for (const char *const *name = MAIN_NAMES; *name; name++)
        if (path_below(path, *name))
            return true;
    return *path && path[strspn(path, G_CSET_A_2_Z "_")] == '\0';
}

/* own is the work tree's folder in the repository. Its log of HEAD grows only by what is done in that work tree. */
static void worktree_spare(Keeping *keeping, const char *own) {
    const Repository *repository = keeping->repository;
    const Difference *log = difference_at(repository, own, "logs/HEAD");
    bool used = log && log->is.blob.size > log->was.blob.size;
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, repository->differences);
    for (void *path, *value; g_hash_table_iter_next(&iter, &path, &value);) {
        Difference *difference = value;
        if (path_is_own(path, own) && difference->is.mode && (used || !difference->was.mode))
            difference->spare = OTHERS;
    }
    Difference *index = difference_at(repository, own, "index");
    g_autoptr(GString) staged = index ? text_read(repository, own, "index", INDEX_LIMIT) : NULL;
    if (staged && g_str_has_prefix(staged->str, "DIRC"))
        index->spare = OTHERS;
    if (used)
        branches_spare(keeping, own, log->was.blob.size);
}

/* Keeps a branch's commits from old on, up to the first that changes the subfolder. Returns whether any stay. */
static bool branch_keep_around(Keeping *keeping, Commits *commits, const char *name, const char *old,
                               const char *subfolder) {
    const char *new = g_tree_lookup(keeping->is, name);
    g_autofree char *last = old && new ? commits_find_last_around(commits, old, new, subfolder) : NULL;
    if (!last)
        return false;
    if (str_equal(last, new)) {
        keeping_add_ref(keeping, name, AROUND);
        return true;
    }
    const Difference *loose = repository_difference(keeping->repository, name);
    if (!loose || loose->spare || !S_ISREG(loose->is.mode) || !g_tree_lookup(keeping->was, name))
        return false;
    g_autoptr(GString) text = g_string_append_c(g_string_new(last), '\n');
    repository_merge(keeping->repository, name, text);
    return true;
}

/* Commits that change only what is around the workspace stay. The index must follow, or it would stage their reverse.
 */
static void commits_keep_around(Keeping *keeping, const char *own, const char *subfolder) {
    const Repository *repository = keeping->repository;
    g_autoptr(Commits) commits = commits_open(repository);
    g_autofree char *head = path_join(own, "HEAD");
    g_autofree char *before = repository_head(repository, VIEW_CHECKPOINT, head);
    g_autofree char *now = repository_head(repository, VIEW_PRESENT, head);
    if (!commits || !before || !now)
        return;
    bool advanced = false; /* the branch that was checked out */
    for (GTreeNode *node = g_tree_node_first(keeping->was); node; node = g_tree_node_next(node)) {
        const char *name = g_tree_node_key(node);
        const char *old = g_tree_node_value(node);
        if (!g_str_has_prefix(name, BRANCHES) || str_equal(old, g_tree_lookup(keeping->is, name)))
            continue;
        if (branch_keep_around(keeping, commits, name, old, subfolder) && str_equal(name, before))
            advanced = true;
    }
    bool stays = !g_tree_lookup(keeping->was, now) &&
                 branch_keep_around(keeping, commits, now, g_tree_lookup(keeping->was, before), subfolder);
    if (!stays && !advanced)
        return;
    if (stays)
        repository_spare(repository, head, AROUND);
    for (const char *const *name = STRV("logs/HEAD", "ORIG_HEAD", "COMMIT_EDITMSG"); *name; name++) {
        Difference *difference = difference_at(repository, own, *name);
        if (difference && S_ISREG(difference->is.mode))
            difference->spare = AROUND;
    }
    g_autofree char *index = path_join(own, "index");
    index_merge(repository, index, subfolder, AROUND);
}

/* A sandbox can make up a work tree in the repository, but not this file outside. */
static bool marker_points_back(const char *marker, const char *own) {
    g_autoptr(GString) text = file_read(AT_FDCWD, marker, POINTER_LIMIT);
    return text && g_str_has_prefix(text->str, "gitdir: ") && g_str_has_suffix(g_strchomp(text->str), own);
}

static Worktrees worktrees_find(const Session *session, const Repository *repository, const char *outside) {
    Worktrees found = {list_new()};
    g_autofree char *main_top = outside ? g_path_get_dirname(outside) : NULL;
    bool linked = outside && str_equal(path_name(outside), ".git") && !path_within(session->workspace, main_top);
    auto_fd int worktrees = folder_open(repository->folder, "worktrees");
    g_autoptr(GPtrArray) names = folder_list(worktrees);
    for (unsigned i = 0; names && i < names->len; i++) {
        g_autofree char *own = path_join("worktrees", ((const FolderEntry *)names->pdata[i])->name);
        g_autoptr(GString) pointer = text_read(repository, own, "gitdir", POINTER_LIMIT);
        if (!pointer)
            continue;
        g_autofree char *from = g_build_filename(outside ? outside : session->workspace, repository->prefix, own, NULL);
        g_autofree char *marker = g_canonicalize_filename(g_strchomp(pointer->str), from);
        g_autofree char *top = g_path_get_dirname(marker);
        if (outside && path_within(session->workspace, top) && !found.own) {
            found.own = g_steal_pointer(&own);
            found.own_top = g_steal_pointer(&top);
        } else if (!path_within(top, session->workspace) && !path_within(session->workspace, top) &&
                   marker_points_back(marker, own)) {
            list_add(found.others, own);
        }
    }
    if (linked || found.own) {
        list_add(found.others, "");
        return found;
    }
    found.own = g_strdup("");
    found.own_top = g_strdup(outside && str_equal(path_name(outside), ".git") ? main_top : session->workspace);
    return found;
}

static void objects_spare(const Repository *repository) {
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, repository->differences);
    for (void *path, *value; g_hash_table_iter_next(&iter, &path, &value);) {
        Difference *difference = value;
        if (!difference->was.mode && (path_below(path, "objects") || path_below(path, "lfs")))
            difference->spare = NEEDED;
    }
}

void worktrees_spare(const Session *session, const char *area, GPtrArray *differences, GPtrArray *told) {
    const char *outside = str_equal(area, AREA_WORKSPACE) ? NULL : area;
    g_auto(Repository) repository;
    repository_init(&repository, session, area, outside ? "" : ".git/", differences);
    if (repository.folder < 0 || g_hash_table_size(repository.differences) == 0)
        return;
    g_auto(Worktrees) worktrees = worktrees_find(session, &repository, outside);
    if (!outside && worktrees.others->len == 0)
        return;
    g_auto(Keeping) keeping;
    keeping_init(&keeping, &repository, told);
    for (const char *const *other = list_strv(worktrees.others); *other; other++)
        worktree_spare(&keeping, *other);
    if (worktrees.own && !str_equal(worktrees.own_top, session->workspace))
        commits_keep_around(&keeping, worktrees.own, session->workspace + strlen(worktrees.own_top) + 1);
    g_autofree char *head = worktrees.own ? path_join(worktrees.own, "HEAD") : NULL;
    g_autofree char *branch = head ? repository_head(&repository, VIEW_PRESENT, head) : NULL;
    keeping_finish(&keeping, branch);
    objects_spare(&repository);
}
